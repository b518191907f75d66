"""From what ptxas wrote to figures and machine code."""
