-- A faster variant beside the user's text, in a tab page for each file, so that their windows stay as they were.
local scratch = require("modelblaster.scratch")
local server = require("modelblaster.server")

local M = {}

--- Closes the diff and goes back to the file, where `u` will take an edit back.
function M.leave(target)
  scratch.close(target)
  local bufnr = vim.uri_to_bufnr(target.uri)
  local window = vim.fn.win_findbuf(bufnr)[1]
  if window and vim.api.nvim_get_current_buf() ~= bufnr then
    vim.api.nvim_set_current_win(window)
  end
end

function M.apply(target)
  M.leave(target)
  server.ask("apply", target, function(result)
    if not result.applied then
      server.notify("The edit was not made. Is the buffer modifiable?", vim.log.levels.ERROR)
    end
  end)
end

local function show(preview)
  local target = { uri = preview.uri, kernel = preview.kernel, offer = preview.offer }
  local keys = {
    ["<CR>"] = {
      "Apply the variant",
      function()
        M.apply(target)
      end,
    },
    q = {
      "Close the diff",
      function()
        M.leave(target)
      end,
    },
  }
  local filetype = vim.bo[vim.uri_to_bufnr(preview.uri)].filetype
  local function side(split, name, text, title)
    local bufnr = scratch.create({ text = text, filetype = filetype, target = target, keys = keys })
    vim.api.nvim_buf_set_name(bufnr, ("modelblaster://%d/%s"):format(bufnr, name))
    vim.cmd(("%s sbuffer %d | diffthis"):format(split, bufnr))
    vim.wo[0][0].winbar = title
  end
  local files = vim.tbl_filter(function(file)
    return file.before ~= file.after
  end, { preview, unpack(preview.others or {}) })
  scratch.close(target)
  local first = vim.fn.tabpagenr() + 1
  for number, file in ipairs(files) do
    local name = vim.fs.basename(vim.uri_to_fname(file.uri))
    local title = file == preview and preview.title or "Launches of " .. preview.kernel
    local place = #files > 1 and (", file %d of %d"):format(number, #files) or ""
    local help = "%=" .. (#files > 1 and "gt next  " or "") .. "<CR> apply  q close "
    side("tab", name .. ".original", file.before, "Your " .. name:gsub("%%", "%%%%") .. place .. help)
    side("rightbelow vertical", name .. ".variant", file.after, title:gsub("%%", "%%%%") .. "%<")
    vim.cmd("silent! normal! gg]c[c") -- the first change, even on line 1
  end
  vim.cmd.tabnext(first)
end

function M.open(target)
  server.ask("preview", { uri = target.uri, kernel = target.kernel, line = target.line }, show)
end

return M
