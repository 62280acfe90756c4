-- What the server last said of each buffer. docs/editor-protocol.md describes it.
local server = require("modelblaster.server")

local M = {}

--- Nil once the server that said it has gone.
function M.of(bufnr)
  local state = vim.b[bufnr].modelblaster_state
  local client = state and vim.lsp.get_client_by_id(state.client_id)
  return client and not client:is_stopped() and state or nil
end

local function is_busy(kernel)
  return kernel.status == "running" or kernel.status == "queued"
end

local function announce(before, now)
  for _, kernel in ipairs(now.kernels) do
    local was_busy = vim.iter(before.kernels):any(function(earlier)
      return earlier.name == kernel.name and is_busy(earlier) and earlier.offer ~= kernel.offer
    end)
    if was_busy and kernel.offer and not is_busy(kernel) then
      server.notify(("%s: %s, verified. See :ModelBlaster diff"):format(kernel.name, kernel.message))
    end
  end
end

function M.on_state(_, params, context)
  local bufnr, client = vim.uri_to_bufnr(params.uri), vim.lsp.get_client_by_id(context.client_id)
  if not (client and vim.api.nvim_buf_is_loaded(bufnr)) then
    return
  end
  local before, now = M.of(bufnr), server.without_nulls(params)
  now.client_id = context.client_id
  vim.b[bufnr].modelblaster_state = now
  if now.language and not (before and before.language) then
    require("modelblaster.decorations").enable(bufnr, client)
  end
  if before then
    announce(before, now)
  end
  vim.api.nvim_exec_autocmds("User", { pattern = "ModelBlasterState", modeline = false, data = { buf = bufnr } })
  vim.cmd.redrawstatus({ bang = true })
end

return M
