-- Requests to the server.
local M = {}

function M.notify(text, level)
  vim.notify('cuda-lsp: ' .. text, level)
end

local SLOW_COMMANDS = { compare = 'comparing', tune = 'tuning', pad = 'padding' }
local PATIENCE_MS, MAX_CRASHES = 20000, 3
local crashes, expected_exits, has_message = 0, {}, false

---@type { title: string, client: vim.lsp.Client, id: integer }?
M.running = nil
---@type { setting: string, message: string }[]
M.problems = {}

local function set_running(running)
  M.running = running
  vim.cmd.redrawstatus({ bang = true })
  -- A message right after a picker would ask for a key.
  vim.defer_fn(function()
    local text = running and 'cuda-lsp: ' .. running.title .. '… (:CudaLsp cancel)'
    if M.running == running and (text or has_message) then
      vim.cmd.redraw()
      vim.api.nvim_echo({ { text or '' } }, false, {})
      has_message = text ~= nil
    end
  end, 300)
end

local function all_clients()
  return vim.lsp.get_clients({ name = 'cuda_lsp', _uninitialized = true })
end

--- The buffer's client, or without a buffer any that runs.
---@param buffer? integer
---@return vim.lsp.Client?
function M.client(buffer)
  return vim.lsp.get_clients({ name = 'cuda_lsp', bufnr = buffer })[1]
end

--- Runs `cudaLsp.NAME` on the buffer's document. An error is shown, and `done` is then not called.
---@param buffer? integer
---@param done? fun(result: any)
function M.ask(buffer, name, argument, done)
  local client = M.client(buffer)
  if not client then
    return M.notify('not running here. See :checkhealth cuda_lsp', vim.log.levels.WARN)
  end
  argument = vim.tbl_extend('keep', argument, { uri = buffer and vim.uri_from_bufnr(buffer) })
  local params =
    { command = 'cudaLsp.' .. name, arguments = { next(argument) and argument or vim.empty_dict() } }
  local title = SLOW_COMMANDS[name]
  local _, id = client:request('workspace/executeCommand', params, function(err, result)
    if title then
      set_running(nil)
    end
    if err then
      has_message = false -- it is replaced
      M.notify(err.message, vim.log.levels.WARN)
    elseif done then
      done(result)
    end
  end, buffer)
  if title and id then
    set_running({ title = title, client = client, id = id })
  end
end

function M.cancel()
  if M.running then
    M.running.client:cancel_request(M.running.id)
    set_running(nil)
  end
end

--- The attached buffer that holds a document.
---@return integer?
function M.buffer_of(uri, client_id)
  local client = vim.lsp.get_client_by_id(client_id)
  return vim.iter(vim.tbl_keys(client and client.attached_buffers or {})):find(function(buffer)
    return vim.uri_decode(vim.uri_from_bufnr(buffer)) == vim.uri_decode(uri)
  end)
end

--- Newer versions of Neovim keep JSON's null as vim.NIL, which is true.
function M.without_nulls(object)
  for key, value in pairs(object) do
    if value == vim.NIL then
      object[key] = nil
    end
  end
  return object
end

function M.on_problems(problems)
  for _, problem in ipairs(problems) do
    local function is_same(each)
      return each.message == problem.message
    end
    if not vim.iter(M.problems):any(is_same) then
      M.notify(problem.message .. ' See :help cuda-lsp-settings', vim.log.levels.WARN)
    end
  end
  if #problems == 0 then
    vim.api.nvim_echo({ { '' } }, false, {})
  end
  M.problems = problems
  vim.cmd.redrawstatus({ bang = true })
end

local function report_start(what)
  M.notify('the server ' .. what .. '. Check its cmd: see :help cuda-lsp-settings', vim.log.levels.ERROR)
end

local has_answered = {}

function M.on_start(config)
  vim.defer_fn(function()
    for _, client in ipairs(all_clients()) do
      if client.config == config and not has_answered[client.id] then
        expected_exits[client.id] = true
        client.rpc.terminate()
        report_start('does not answer')
      end
    end
  end, PATIENCE_MS)
end

function M.on_init(client)
  has_answered[client.id] = true
end

function M.on_exit(code, signal, id)
  M.running, M.problems = nil, {}
  if expected_exits[id] or vim.v.exiting ~= vim.NIL then
    return
  elseif not has_answered[id] then
    report_start('ended before it answered')
  elseif code ~= 0 or signal == 9 or signal == 11 then
    crashes = crashes + 1
    if crashes <= MAX_CRASHES then
      vim.lsp.enable('cuda_lsp')
    else
      M.notify('the server keeps ending. The LSP log has the cause', vim.log.levels.ERROR)
    end
  end
end

function M.restart()
  local clients = all_clients()
  crashes = 0
  for _, client in ipairs(clients) do
    expected_exits[client.id] = true
    client:stop()
  end
  local function all_gone()
    return not vim.iter(clients):any(function(client)
      return vim.lsp.get_client_by_id(client.id)
    end)
  end
  if not vim.wait(2000, all_gone) then
    for _, client in ipairs(clients) do
      client.rpc.terminate()
    end
    vim.wait(2000, all_gone)
  end
  vim.lsp.enable('cuda_lsp')
end

return M
