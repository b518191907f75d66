local M = {}

--- For a status line: "sm_90 current", or "" for a buffer that is not analysed.
---@param buffer? integer
---@return string
function M.status(buffer)
  local status = require('cuda_lsp.buffers').status(buffer or vim.api.nvim_get_current_buf())
  if not status then
    return ''
  end
  local server = require('cuda_lsp.server')
  local text = ('%s %s'):format(
    status.arch or 'CUDA',
    server.running and server.running.title or status.state
  )
  return server.problems[1] and ('%s, check %s'):format(text, server.problems[1].setting) or text
end

return M
