-- Run by run.py in a headless Neovim: prints the seconds from each saved edit until it holds the exact hint.
local given = vim.json.decode(vim.env.CUDA_LSP_BENCH)
vim.opt.runtimepath:append(given.plugin)
vim.lsp.config('cuda_lsp', { cmd = given.server, settings = { cudaLsp = given.settings } })
vim.lsp.enable('cuda_lsp')

local exact_version
local store = vim.lsp.handlers['textDocument/inlayHint']
vim.lsp.handlers['textDocument/inlayHint'] = function(problem, hints, context)
  store(problem, hints, context)
  for _, hint in ipairs(hints or {}) do
    if hint.position.line == given.line - 1 and hint.data and hint.data.state == 'exact' then
      exact_version = context.version
    end
  end
end

local function wait_for_exact()
  local function is_exact()
    return exact_version and exact_version == vim.lsp.util.buf_versions[vim.api.nvim_get_current_buf()]
  end
  assert(vim.wait(600000, is_exact, 2), 'no exact hint came')
end

local function think()
  local client = vim.lsp.get_clients({ name = 'cuda_lsp' })[1]
  client:request_sync('workspace/executeCommand', { command = 'cudaLsp.idle', arguments = {} }, 600000)
  vim.wait(given.pause * 1000)
end

vim.cmd('filetype on')
vim.cmd.edit({ given.file, magic = { file = false } })
wait_for_exact()
for _, statement in ipairs(given.statements) do
  think()
  local started, row, column = vim.uv.hrtime(), given.body[1] - 1, given.body[2]
  vim.api.nvim_buf_set_text(0, row, column, row, column, { '', statement })
  vim.cmd('silent write')
  wait_for_exact()
  io.stdout:write((vim.uv.hrtime() - started) / 1e9, '\n')
end
