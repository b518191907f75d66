"""Help for SASS modifiers and for PTX. Data only; the help for SASS opcodes is in the opcode table."""
