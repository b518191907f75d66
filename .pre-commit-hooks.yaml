- id: cuda-lsp-check
  name: cuda-lsp check
  description: Holds CUDA kernels to their expectations.
  entry: cuda-lsp check
  language: python
  language_version: python3.15
  files: \.(cu|cuh)$
  require_serial: true
