local function with_progress(command, context)
  local server, argument = require('cuda_lsp.server'), command.arguments[1]
  server.ask(server.buffer_of(argument.uri, context.client_id), command.command:match('%.(%a+)'), argument)
end

---@type vim.lsp.Config
return {
  cmd = function(dispatchers, config)
    local program, problem = require('cuda_lsp.program').find(config and config.root_dir)
    return vim.lsp.rpc.start({ program or error(problem, 0) }, dispatchers)
  end,
  -- The server decides which C and C++ files are CUDA headers.
  filetypes = { 'cuda', 'cpp', 'c' },
  root_markers = { '.git', '.cuda-lsp.toml', 'compile_commands.json' },
  capabilities = {
    experimental = { cudaLspViews = true },
    workspace = { codeLens = { refreshSupport = true } },
  },
  before_init = function(params, config)
    params.initializationOptions = config.settings and config.settings.cudaLsp or params.initializationOptions
    require('cuda_lsp.server').on_start(config)
  end,
  on_init = function(client)
    require('cuda_lsp.server').on_init(client)
  end,
  on_exit = vim.schedule_wrap(function(...)
    require('cuda_lsp.server').on_exit(...)
  end),
  -- From a lens or an action too, a slow command shows progress and can be cancelled.
  commands = {
    ['cudaLsp.compare'] = with_progress,
    ['cudaLsp.tune'] = with_progress,
    ['cudaLsp.pad'] = with_progress,
  },
  handlers = {
    ['cudaLsp/status'] = function(_, status, context)
      require('cuda_lsp.buffers').on_status(status, context.client_id)
    end,
    ['cudaLsp/settings'] = function(_, params)
      require('cuda_lsp.server').on_problems(params.problems)
    end,
    ['cudaLsp/show'] = function(_, what, context)
      require('cuda_lsp.views').show(what, context.client_id)
    end,
    ['workspace/codeLens/refresh'] = function(_, _, context)
      require('cuda_lsp.lenses').refresh(context.client_id)
      return vim.NIL
    end,
  },
}
