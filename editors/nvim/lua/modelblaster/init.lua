local M = {}

--- For a Python file that has become a model since it was opened.
local function attach_late(event)
  local config = vim.lsp.config.modelblaster
  local is_wanted = vim.list_contains(config.filetypes or {}, "python") and type(config.root_dir) == "function"
  if is_wanted and #vim.lsp.get_clients({ name = "modelblaster", bufnr = event.buf }) == 0 then
    config.root_dir(event.buf, function()
      pcall(vim.api.nvim_exec_autocmds, "FileType", { group = "nvim.lsp.enable", buffer = event.buf })
    end)
  end
end

--- Enables the server. It also loads the plugin, which a manager does not find in a repository's subfolder.
---@param config? vim.lsp.Config merged into that of lsp/modelblaster.lua
function M.setup(config)
  vim.cmd.runtime("plugin/modelblaster.lua")
  if vim.fn.has("nvim-0.11") == 1 then
    vim.lsp.config("modelblaster", config or {})
    vim.lsp.enable("modelblaster")
    local group = vim.api.nvim_create_augroup("modelblaster.python", {})
    vim.api.nvim_create_autocmd("BufWritePost", { group = group, pattern = "*.py", callback = attach_late })
  end
end

--- For a status line: progress or the last result, and "" where there is neither.
---@param bufnr? integer
---@return string
function M.status(bufnr)
  local state = require("modelblaster.state").of(bufnr or 0)
  return state and state.summary or ""
end

return M
