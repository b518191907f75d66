-- What the server asks to have shown: pages, pickers and listings.
local server = require('cuda_lsp.server')

local M = {}

local api = vim.api

--- For each buffer that is a live view of a kernel, what it shows.
---@type table<integer, { source: integer, kernel: string, page: string, title: string }>
local subjects = {}

local function fill(buffer, title, text)
  vim.bo[buffer].modifiable = true
  api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split(text, '\n'))
  vim.bo[buffer].modifiable = false
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    vim.wo[window][0].winbar = title:gsub('%%', '%%%%')
  end
end

function M.page(title, text, filetype)
  vim.cmd('botright new')
  vim.cmd('setlocal buftype=nofile bufhidden=wipe nobuflisted noswapfile nomodeline')
  fill(api.nvim_get_current_buf(), title, text)
  vim.bo.filetype = filetype
  vim.keymap.set('n', 'q', '<Cmd>close<CR>', { buffer = true, desc = 'Close the page' })
end

local function refresh(buffer, subject)
  if not api.nvim_buf_is_valid(buffer) then
    subjects[buffer] = nil
  elseif not require('cuda_lsp.buffers').status(subject.source) then
    fill(buffer, '~stale ' .. subject.title, 'Waiting for its file.')
  else
    server.ask(subject.source, 'page', { kernel = subject.kernel, page = subject.page }, function(page)
      if api.nvim_buf_is_valid(buffer) then
        subject.kernel, subject.title = page.kernel, server.without_nulls(page).title or subject.title
        fill(buffer, (page.state == 'exact' and '' or '~' .. page.state .. ' ') .. subject.title, page.text)
      end
    end)
  end
end

local function show_kernel_page(source, what)
  for buffer, subject in pairs(subjects) do
    local is_same = subject.source == source and subject.kernel == what.kernel and subject.page == what.page
    if is_same and api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_delete(buffer, {})
    end
  end
  M.page(what.title, what.text, 'markdown')
  subjects[api.nvim_get_current_buf()] =
    { source = source, kernel = what.kernel, page = what.page, title = what.title }
end

api.nvim_create_autocmd('User', {
  group = api.nvim_create_augroup('cuda_lsp.views', {}),
  pattern = 'CudaLspStatus',
  callback = function(event)
    for buffer, subject in pairs(subjects) do
      if subject.source == event.data.buffer then
        refresh(buffer, subject)
      end
    end
  end,
})

--- The buffer and kernel that a command means, when it is given in a page.
---@return integer? buffer, table? target
function M.target()
  local subject = subjects[api.nvim_get_current_buf()]
  return subject and subject.source, subject and { kernel = subject.kernel }
end

local function pick(title, items, client_id)
  vim.ui.select(vim.tbl_map(server.without_nulls, items), {
    prompt = title,
    format_item = function(item)
      return ('%s %s  %s'):format(item.selected and '*' or ' ', item.label, item.detail or '')
    end,
  }, function(item)
    local client = vim.lsp.get_client_by_id(client_id)
    if item and client then
      client:exec_cmd({ title = item.label, command = item.command, arguments = item.arguments })
    end
  end)
end

function M.show(what, client_id)
  if what.kind == 'pick' then
    pick(what.title, what.items, client_id)
    return
  end
  local buffer = server.buffer_of(what.uri, client_id)
  if buffer and what.kind == 'markdown' then
    show_kernel_page(buffer, what)
  elseif buffer then
    require('cuda_lsp.pane').open(buffer, what.kind, { kernel = what.kernel })
  end
end

return M
