if exists('b:current_syntax')
  finish
endif

" Where two items start at the same place, the later one wins.
syntax match cudasassOpcode /\<\u[A-Z0-9_]\+\>/
syntax match cudasassModifier /\%(\.\w\+\)\+/
syntax match cudasassNumber /\v<%(0x\x+|\d+%(\.\d+)?%(e[+-]?\d+)?|INF|QNAN)>/
syntax match cudasassRegister /\v<%(U?R%(\d+|Z)|U?P%(\d+|T)|S?B\d+|SR_[A-Za-z0-9_.]+|SRZ|PR)>/
syntax match cudasassPredicate /\v\@!?U?P%(\d+|T)>/
syntax match cudasassLabel /^\S.*:$\|\.L_\w\+/
syntax match cudasassAddress +/\*.\{-}\*/+
syntax match cudasassComment +//.*+
syntax match cudasassSpill /\<spill\>\|\d\+×/

highlight default link cudasassOpcode Statement
highlight default link cudasassModifier Type
highlight default link cudasassNumber Number
highlight default link cudasassRegister Identifier
highlight default link cudasassPredicate Special
highlight default link cudasassLabel Function
highlight default link cudasassAddress Comment
highlight default link cudasassComment Comment
highlight default link cudasassSpill DiagnosticWarn

let b:current_syntax = 'cudasass'
