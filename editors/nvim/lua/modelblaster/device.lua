-- Chooses the device for a buffer's language, until the server stops.
local server = require("modelblaster.server")

local M = {}

local DEFAULT = "default"

local function language_of(target)
  local state = require("modelblaster.state").of(vim.uri_to_bufnr(target.uri))
  return state and state.language
end

local function choices(found, language)
  local devices = vim.tbl_filter(function(device)
    return device.language == language
  end, found.devices)
  return vim.list_extend(
    devices,
    { { id = DEFAULT, name = found.missing[language] or "from config.toml, else the best local one" } }
  )
end

local function set(client, language, id)
  local chosen = { modelblaster = { devices = { [language] = id == DEFAULT and "" or id } } }
  client.settings = vim.tbl_deep_extend("force", client.settings, chosen)
  client:notify("workspace/didChangeConfiguration", { settings = client.settings })
end

function M.ids(target)
  local found = server.ask_now("devices", target)
  return vim.tbl_map(function(device)
    return device.id
  end, found and choices(found, language_of(target)) or {})
end

---@param id? string without it, the user is asked
function M.select(target, id)
  local client, language = server.client(target.uri), language_of(target)
  if not (client and language) then
    return server.notify(
      "This buffer has no kernels, or no server. See :checkhealth modelblaster",
      vim.log.levels.ERROR
    )
  elseif id then
    return set(client, language, id)
  end
  server.ask("devices", target, function(found)
    vim.ui.select(choices(found, language), {
      prompt = language == "pytorch" and "Device for models:" or ("Device for %s kernels:"):format(language),
      format_item = function(device)
        return ("%s  %s%s"):format(device.id, device.name, device.timing == "estimated" and " (estimated times)" or "")
      end,
    }, function(device)
      return device and set(client, language, device.id)
    end)
  end)
end

return M
