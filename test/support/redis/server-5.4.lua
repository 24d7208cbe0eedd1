-- Runs the script that is its argument in the surroundings that Dragonfly gives one: Lua 5.4, a global `unpack`, a
-- `struct` that reads every number as a double, and TIME in integers. Each line of input gets one line of output.
local values, expiries, seconds, micros = {}, {}, 0, 0
local commands = {}

function commands.TIME() return { seconds, micros } end
function commands.GET(key) return values[key] or false end
function commands.DEL(key) values[key] = nil end

function commands.MGET(...)
  local found = {}
  for i, key in ipairs({ ... }) do found[i] = commands.GET(key) end
  return found
end

function commands.EXISTS(...)
  local count = 0
  for _, key in ipairs({ ... }) do count = count + (values[key] and 1 or 0) end
  return count
end

function commands.SET(key, value, _, lifetime)
  local digits = type(lifetime) == 'number' and ('%.17g'):format(lifetime) or lifetime
  assert(digits:match('^[1-9]%d*$'), 'The lifetime is no positive integer.')
  values[key], expiries[key] = value, seconds * 1e3 + micros / 1e3 + lifetime
end

unpack = table.unpack
redis = { call = function(name, ...) return commands[name](...) end }
struct = { pack = string.pack }

function struct.unpack(...)
  local fields = { string.unpack(...) }
  for i = 1, #fields - 1 do
    if math.type(fields[i]) == 'integer' then fields[i] = fields[i] + 0.0 end
  end
  return unpack(fields)
end

local script = assert(load(arg[1], 'script'))
local requests = {}

function requests.run(program, newSeconds, newMicros, ...)
  seconds, micros = tonumber(newSeconds), tonumber(newMicros)
  KEYS, ARGV = { ... }, { (program:gsub('..', function(hex) return string.char(tonumber(hex, 16)) end)) }
  return (script():gsub('.', function(char) return ('%02x'):format(char:byte()) end))
end

function requests.expiries()
  local members = {}
  for key, ms in pairs(expiries) do members[#members + 1] = ('"%s":%.17g'):format(key, ms) end
  return '{' .. table.concat(members, ',') .. '}'
end

function requests.clear()
  values, expiries = {}, {}
  return ''
end

io.stdout:setvbuf('line')
for line in io.lines() do
  local words = {}
  for word in line:gmatch('%S+') do words[#words + 1] = word end
  print(requests[words[1]](unpack(words, 2)))
end
