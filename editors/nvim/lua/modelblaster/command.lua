-- `:ModelBlaster`, and its completion.
local device = require("modelblaster.device")
local diff = require("modelblaster.diff")
local server = require("modelblaster.server")

local M = {}

local function asking(name)
  return function(target)
    server.ask(name, target)
  end
end

local subcommands = {
  optimize = asking("optimize"),
  cancel = asking("cancel"),
  annotate = asking("annotate"),
  diff = diff.open,
  apply = diff.apply,
  report = require("modelblaster.report").open,
  discard = function(target)
    diff.leave(target)
    server.ask("discard", target)
  end,
  device = device.select,
  open = require("modelblaster.report").open_model,
  save = asking("saveModel"),
}

local function names(items)
  return vim.tbl_map(function(item)
    return item.name
  end, items or {})
end

local function none()
  return {}
end

local switch = {
  read = function(value)
    return ({ on = true, off = false })[value]
  end,
  values = function()
    return { "off", "on" }
  end,
}

-- The `name=value` words of `optimize`: how each value is read, and what it completes to.
local options = {
  budget = { read = tonumber, values = none },
  max_evals = { read = tonumber, values = none },
  device = { read = tostring, values = device.ids },
  llm = switch,
  eval = switch,
  out = { read = tostring, values = none },
  technique = {
    read = tostring,
    values = function(target)
      return names(server.ask_now("techniques", target))
    end,
  },
}

--- The kernel that a diff or report is about, else the one under the cursor. Nil in a buffer that is not a file.
local function current_target()
  if vim.bo.buftype == "" and vim.fn.bufname() ~= "" then
    return { uri = vim.uri_from_bufnr(0), line = vim.fn.line(".") - 1 }
  end
  return vim.b.modelblaster_target
end

local function refuse(message)
  server.notify(message .. ". See :help :ModelBlaster", vim.log.levels.ERROR)
end

---@param words string[]
---@param whole_file boolean
function M.run(words, whole_file)
  local name, target, word = words[1] or "optimize", current_target(), nil
  if not subcommands[name] then
    return refuse("There is no subcommand " .. name)
  elseif not target then
    return refuse("This buffer is not a file")
  end
  for _, each in ipairs(vim.list_slice(words, 2)) do
    local key, value = each:match("^([%w_]+)=(.+)$")
    if
      (name == "optimize" or (name == "save" and key == "out"))
      and options[key]
      and options[key].read(value) ~= nil
    then
      target[key] = options[key].read(value)
    elseif word or each:find("=") then
      return refuse(("%s cannot take %s"):format(name, each))
    else
      word = each
    end
  end
  if whole_file then
    target.kernel, target.line = nil, nil
  elseif word and name ~= "device" then
    target.kernel, target.offer = word, nil
  end
  subcommands[name](target, word)
end

local function candidates(name, lead)
  local target = current_target()
  local key = lead:match("^([%w_]+)=")
  if not target then
    return {}
  elseif name == "device" then
    return device.ids(target)
  elseif name == "optimize" and options[key] then
    return vim.tbl_map(function(value)
      return key .. "=" .. value
    end, options[key].values(target))
  end
  local state = require("modelblaster.state").of(vim.uri_to_bufnr(target.uri))
  local words = names(state and state.kernels)
  for option in vim.spairs(name == "optimize" and options or {}) do
    table.insert(words, option .. "=")
  end
  return words
end

---@param lead string the word being typed
---@param line string the command line, up to the cursor
function M.complete(lead, line)
  local name = line:match("Mo%a*!?%s+(%S+)%s")
  local words = name and candidates(name, lead) or vim.fn.sort(vim.tbl_keys(subcommands))
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, words)
end

return M
