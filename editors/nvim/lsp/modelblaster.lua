-- Calls into the plugin only once there is something to do, so that enabling the server costs nothing at start-up.
local function forward(module, name)
  return function(...)
    return require("modelblaster." .. module)[name](...)
  end
end

local function on_lens(module)
  return function(command)
    require("modelblaster." .. module).open(command.arguments[1])
  end
end

--- The command on the PATH, else the one that `scripts/run` has set up in this plugin's own clone.
local function executable()
  local here = vim.uv.fs_realpath(debug.getinfo(1, "S").source:sub(2)) or ""
  local own = vim.fs.normalize(here .. "/../../../../.venv/bin/modelblaster")
  return vim.fn.executable("modelblaster") == 0 and vim.fn.executable(own) == 1 and own or "modelblaster"
end

--- Attaching changes a buffer's `K` and 'omnifunc', so Python files that cannot hold a model are left alone.
local function attach_if_ours(bufnr, attach)
  local lines = vim.bo[bufnr].filetype == "python" and vim.api.nvim_buf_get_lines(bufnr, 0, -1, false)
  if not lines or table.concat(lines, "\n"):find("get_init_inputs", 1, true) then
    attach() -- at the root that the markers give
  end
end

---@type vim.lsp.Config
return {
  cmd = { executable(), "serve" },
  filetypes = { "cuda", "opencl", "c", "cpp", "python" },
  root_dir = attach_if_ours,
  root_markers = { "modelblaster.toml", ".git" },
  capabilities = {
    experimental = { modelblaster = { state = true, announce = true } },
    workspace = { codeLens = { refreshSupport = true } },
  },
  handlers = {
    ["modelblaster/state"] = forward("state", "on_state"),
    ["workspace/codeLens/refresh"] = forward("decorations", "on_lens_refresh"),
    ["workspace/inlayHint/refresh"] = forward("decorations", "on_inlay_refresh"),
    ["textDocument/inlayHint"] = forward("inlays", "on_hints"),
    ["window/showMessage"] = forward("server", "on_message"),
  },
  commands = {
    ["modelblaster.apply"] = on_lens("diff"),
    ["modelblaster.showReport"] = on_lens("report"),
  },
}
