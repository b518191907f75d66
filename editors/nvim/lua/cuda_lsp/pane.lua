-- The SASS or PTX listing beside the source. Each side follows the other's cursor.
local buffers = require('cuda_lsp.buffers')
local server = require('cuda_lsp.server')

local M = {}

local api = vim.api
local namespace = api.nvim_create_namespace('cuda_lsp.pane')
local FILETYPES = { sass = 'cudasass', ptx = 'ptx' }

--- Lines count from 0 here, as the server's do. `line` is the source line that both sides mark.
---@type { buffer: integer, source: integer, kind: string, listing: table, line: integer? }?
local pane

api.nvim_set_hl(0, 'CudaLspLinkedLine', { link = 'CursorLine', default = true })

local function cursor_line(window)
  return api.nvim_win_get_cursor(window)[1] - 1
end

local function rows_of(line)
  local rows = {}
  for row, source_line in pairs(pane.listing.sourceLines) do
    if source_line == line then
      table.insert(rows, row - 1)
    end
  end
  table.sort(rows)
  return rows
end

-- The compiler scatters a line's instructions, and the first is often a lone hoisted load.
local function start_of_longest_run(lines)
  local best, longest, length = lines[1], 0, 0
  for index, line in ipairs(lines) do
    length = lines[index - 1] == line - 1 and length + 1 or 1
    if length > longest then
      best, longest = line - length + 1, length
    end
  end
  return best
end

local function unmark()
  for _, buffer in ipairs({ pane.buffer, pane.source }) do
    if api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
    end
  end
end

local function mark(buffer, lines)
  for _, line in ipairs(lines) do
    api.nvim_buf_set_extmark(buffer, namespace, line, 0, { line_hl_group = 'CudaLspLinkedLine' })
  end
  local window = vim.fn.bufwinid(buffer)
  if
    window ~= -1
    and buffer ~= api.nvim_get_current_buf()
    and not vim.list_contains(lines, cursor_line(window))
  then
    api.nvim_win_call(window, function()
      local row = start_of_longest_run(lines) + 1
      local is_in_view = row >= vim.fn.line('w0') and row < vim.fn.line('w$')
      api.nvim_win_set_cursor(window, { row, 0 })
      if not is_in_view then
        vim.cmd('normal! zz')
      end
    end)
  end
end

local function draw()
  unmark()
  local current = api.nvim_get_current_buf()
  local state = buffers.status(current) and current ~= pane.source and 'other file' or pane.listing.state
  local title = pane.listing.title:gsub('%%', '%%%%')
  for _, window in ipairs(vim.fn.win_findbuf(pane.buffer)) do
    vim.wo[window][0].winbar = (state == 'exact' and '' or '%#DiagnosticWarn#~' .. state .. '%* ')
      .. '%<'
      .. title
  end
  local rows = pane.line and rows_of(pane.line) or {}
  if #rows > 0 and buffers.status(pane.source) and pane.line < api.nvim_buf_line_count(pane.source) then
    mark(pane.buffer, rows)
    mark(pane.source, { pane.line })
  end
end

local function fill(source, kind, listing)
  unmark()
  if not pane.listing or pane.listing.text ~= listing.text then
    vim.bo[pane.buffer].modifiable = true
    api.nvim_buf_set_lines(pane.buffer, 0, -1, true, vim.split(listing.text, '\n'))
    vim.bo[pane.buffer].modifiable = false
  end
  if pane.kind ~= kind then
    vim.bo[pane.buffer].filetype = FILETYPES[kind]
  end
  pane.source, pane.kind, pane.listing = source, kind, listing
end

-- Where the file is closed or does not compile, the last listing stays, marked.
local function refresh()
  local function show(listing)
    if pane then
      local last = vim.tbl_extend('force', pane.listing, { state = 'stale', sourceLines = {} })
      if (buffers.status(pane.source) or {}).state == 'current' then
        last.state, last.text = 'gone', '// This kernel is gone from its file.'
      end
      fill(pane.source, pane.kind, listing or last)
      draw()
    end
  end
  if not buffers.status(pane.source) then
    return show(nil)
  end
  local asked = { kind = pane.kind, kernel = pane.listing.kernel }
  server.ask(pane.source, 'listing', asked, function(listing)
    if pane and pane.kind == asked.kind and pane.listing.kernel == asked.kernel then
      show(listing)
    end
  end)
end

local function follow(buffer)
  local line = cursor_line(0)
  if buffer == pane.buffer then
    pane.line = tonumber(pane.listing.sourceLines[line + 1])
  elseif buffers.status(buffer) then
    pane.line = buffer == pane.source and line or nil
    if not pane.line or #rows_of(line) == 0 then
      -- Between two kernels, the nearest is not the one that the user has left.
      local asked = { kind = pane.kind, line = line, strict = buffer == pane.source }
      server.ask(buffer, 'listing', asked, function(listing)
        if pane and listing and buffer == api.nvim_get_current_buf() and line == cursor_line(0) then
          fill(buffer, pane.kind, listing)
          pane.line = line
          draw()
        end
      end)
    end
  end
  draw()
end

local function explain()
  local argument = { kind = pane.kind, text = api.nvim_get_current_line(), column = vim.fn.charcol('.') - 1 }
  server.ask(nil, 'explainOpcode', argument, function(text)
    if text ~= '' then
      vim.lsp.util.open_floating_preview(vim.split(text, '\n'), 'markdown', { focus_id = 'cuda_lsp.opcode' })
    end
  end)
end

local function create(source)
  local buffer = api.nvim_create_buf(false, true)
  pane = { buffer = buffer, source = source }
  vim.bo[buffer].bufhidden = 'wipe'
  vim.bo[buffer].undolevels = -1
  api.nvim_buf_set_name(buffer, 'cuda-lsp://listing')
  vim.keymap.set('n', 'K', explain, { buffer = buffer, desc = 'Explain the opcode' })
  vim.keymap.set('n', 'q', '<Cmd>close<CR>', { buffer = buffer, desc = 'Close the listing' })
  vim.keymap.set('n', '<CR>', function()
    vim.fn.win_gotoid(vim.fn.bufwinid(pane.source))
  end, { buffer = buffer, desc = 'Go to the source line' })

  local group = api.nvim_create_augroup('cuda_lsp.pane', {})
  api.nvim_create_autocmd({ 'CursorMoved', 'CursorMovedI' }, {
    group = group,
    callback = function(event)
      follow(event.buf)
    end,
  })
  api.nvim_create_autocmd('User', {
    group = group,
    pattern = 'CudaLspStatus',
    callback = function(event)
      if event.data.buffer == pane.source then
        refresh()
      elseif event.data.buffer == api.nvim_get_current_buf() then
        follow(event.data.buffer)
      end
    end,
  })
  api.nvim_create_autocmd('BufUnload', {
    group = group,
    buffer = buffer,
    callback = function()
      unmark()
      pane = nil
      api.nvim_del_augroup_by_id(group)
    end,
  })
end

--- The buffer and kernel that a command means, when it is given in the pane.
---@return integer? buffer, table? target
function M.target()
  if pane and pane.buffer == api.nvim_get_current_buf() then
    return pane.source, { kernel = pane.listing.kernel }
  end
end

---@param kind 'sass'|'ptx'
---@param target { kernel: string?, line: integer? }
function M.open(source, kind, target)
  server.ask(source, 'listing', vim.tbl_extend('error', target, { kind = kind }), function(listing)
    if not listing then
      return server.notify('there is no compiled kernel at the cursor')
    end
    if not pane then
      create(source)
    end
    if vim.fn.bufwinid(pane.buffer) == -1 then
      local window = api.nvim_open_win(pane.buffer, false, { split = 'right', style = 'minimal' })
      vim.wo[window][0].wrap = false
    end
    fill(source, kind, listing)
    local window = vim.fn.bufwinid(source)
    pane.line = window ~= -1 and cursor_line(window) or nil
    draw()
  end)
end

return M
