-- An episode's report, as the server writes it, in a split.
local scratch = require("modelblaster.scratch")
local server = require("modelblaster.server")

local M = {}

local function show(report)
  local target = { uri = report.uri, kernel = report.kernel }
  local keys = {
    d = {
      "Show the diff",
      function()
        require("modelblaster.diff").open(target)
      end,
    },
    q = {
      "Close the report",
      function()
        scratch.close(target)
      end,
    },
  }
  if report.folder then
    keys.d, keys.o = nil, {
      "Open ModelNew",
      function()
        M.open_model(target)
      end,
    }
  end
  scratch.close(target)
  local bufnr = scratch.create({ text = report.markdown, filetype = "markdown", target = target, keys = keys })
  vim.api.nvim_buf_set_name(bufnr, ("modelblaster://%d/%s.report"):format(bufnr, report.kernel))
  vim.api.nvim_open_win(bufnr, true, { split = vim.o.columns >= 160 and "right" or "below" })
  local options = vim.wo[0][0]
  options.wrap, options.linebreak, options.breakindent = true, true, true
  options.number, options.relativenumber, options.spell = false, false, false
  options.winbar = "%=" .. (report.offer and "d diff  " or report.folder and "o open  " or "") .. "q close "
end

--- The server has the file shown in the current window, which should not be the report's.
function M.open_model(target)
  scratch.close(target)
  server.ask("openModel", target)
end

function M.open(target)
  server.ask("report", { uri = target.uri, kernel = target.kernel, line = target.line }, show)
end

return M
