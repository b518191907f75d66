-- The subcommands of :CudaLsp.
local buffers = require('cuda_lsp.buffers')
local pane = require('cuda_lsp.pane')
local server = require('cuda_lsp.server')
local views = require('cuda_lsp.views')

local M = {}

local function forward(name, field, default)
  return function(buffer, target, word)
    if field then
      target[field] = word or default
    end
    server.ask(buffer, name, target)
  end
end

local function listing(kind)
  return function(buffer, target)
    pane.open(buffer, kind, target)
  end
end

local function kernels(buffer, _, order)
  local field = ({ registers = 'registers', spills = 'spill' })[order]
  server.ask(buffer, 'kernels', {}, function(found)
    table.sort(found, function(a, b)
      if field and a[field] ~= b[field] then
        return a[field] > b[field]
      end
      return a.line < b.line
    end)
    local items = vim.tbl_map(function(kernel)
      return { bufnr = buffer, lnum = kernel.line + 1, text = kernel.name .. ': ' .. kernel.label }
    end, found)
    vim.fn.setqflist({}, ' ', { title = 'Kernels', items = items })
    vim.cmd('botright copen')
  end)
end

local function toggle_line_hints(buffer)
  server.ask(buffer, 'toggleLineHints', {}, function(value)
    server.notify('line hints: ' .. value)
  end)
end

local function load_profile(buffer, _, file)
  server.ask(buffer, 'loadProfile', { path = file and vim.fn.fnamemodify(file, ':p') })
end

local function show_status(buffer)
  local status = buffers.status(buffer)
  if not status then
    return server.notify('this buffer is not analysed')
  end
  local through = status.unit and ' through ' .. status.unit or ''
  local lines = { require('cuda_lsp').status(buffer) .. through, status.message }
  for _, problem in ipairs(server.problems) do
    table.insert(lines, problem.message ~= status.message and problem.message or nil)
  end
  server.notify(table.concat(lines, '\n'))
end

local function doctor(buffer)
  server.ask(server.client(buffer) and buffer, 'doctor', {}, function(report)
    views.page('cuda-lsp doctor', report, 'text')
  end)
end

---@type table<string, { run: fun(buffer: integer, target: table, word: string?), words: string[]? }>
local SUBCOMMANDS = {
  arch = { run = forward('selectArch', 'arch') },
  baseline = { run = forward('setBaseline', 'to', 'now'), words = { 'HEAD', 'now' } },
  build = { run = forward('readBuild') },
  cancel = { run = server.cancel },
  compare = { run = forward('compare') },
  details = { run = forward('showDetails') },
  doctor = { run = doctor },
  hints = { run = toggle_line_hints },
  instance = { run = forward('selectInstance') },
  kernels = { run = kernels, words = { 'registers', 'spills' } },
  profile = { run = load_profile },
  ptx = { run = listing('ptx') },
  restart = { run = server.restart },
  sass = { run = listing('sass') },
  status = { run = show_status },
  tune = { run = forward('tune') },
  unit = { run = forward('selectUnit') },
}
local NAMES = vim.fn.sort(vim.tbl_keys(SUBCOMMANDS))

function M.run(words)
  local subcommand, word = SUBCOMMANDS[words[1]], words[2]
  if not subcommand then
    return server.notify('expected one of ' .. table.concat(NAMES, ', '), vim.log.levels.ERROR)
  end
  if word and subcommand.words and not vim.list_contains(subcommand.words, word) then
    return server.notify('expected ' .. table.concat(subcommand.words, ' or '), vim.log.levels.ERROR)
  end
  local buffer, target = pane.target()
  if not buffer then
    buffer, target = views.target()
  end
  subcommand.run(buffer or vim.api.nvim_get_current_buf(), target or { line = vim.fn.line('.') - 1 }, word)
end

function M.complete(typed)
  local words = vim.split(typed:match('Cud%a*%s+(.*)') or '', '%s+')
  if words[1] == 'profile' and #words == 2 then
    return vim.fn.getcompletion(words[2], 'file')
  end
  local choices = #words == 1 and NAMES or #words == 2 and vim.tbl_get(SUBCOMMANDS, words[1], 'words') or {}
  return vim.tbl_filter(function(choice)
    return vim.startswith(choice, words[#words])
  end, choices)
end

return M
