"""Launches, as the host compiler sees them.

What a launch is given can rest on `sizeof`, overloads, templates and inlining, and only a C++ compiler knows
those. So nvcc's host steps run without its device steps, probes go into the C++ that they hand to gcc, and
gcc's optimised dump tells which constants reach each probe. Nothing is assembled, linked or run.
"""
