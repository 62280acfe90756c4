if vim.g.loaded_modelblaster then
  return
end
vim.g.loaded_modelblaster = true

if vim.fn.has("nvim-0.11") == 0 then
  vim.notify("ModelBlaster needs Neovim 0.11 or later", vim.log.levels.ERROR)
  return
end

--- Common Lisp shares the suffix. It starts with a form, a comment or a reader macro, none of which starts C.
local function opencl_or_lisp(_, bufnr)
  local start = bufnr and table.concat(vim.api.nvim_buf_get_lines(bufnr, 0, 100, false)) or ""
  return (start:match("^%s*[(;'`]") or start:match("^%s*#[|+!.-]")) and "lisp" or "opencl"
end

local extensions = { cl = opencl_or_lisp, CL = opencl_or_lisp, CU = "cuda", CUH = "cuda" }
for _, each in ipairs({ "ocl", "opencl", "clh" }) do
  extensions[each], extensions[each:upper()] = "opencl", "opencl"
end
vim.filetype.add({ extension = extensions })

vim.api.nvim_create_user_command("ModelBlaster", function(call)
  require("modelblaster.command").run(call.fargs, call.bang)
end, {
  nargs = "*",
  bang = true,
  bar = true,
  desc = "Optimise a kernel, and review or apply the result",
  complete = function(lead, line, column)
    return require("modelblaster.command").complete(lead, line:sub(1, column))
  end,
})
