-- A wrk script that sends `x-client` headers with 20,000 distinct values in rotation.
local requests, index = {}, 0

function init()
  for i = 1, 20000 do requests[i] = wrk.format(nil, nil, { ['x-client'] = 'client-' .. i }) end
end

function request()
  index = index % #requests + 1
  return requests[index]
end
