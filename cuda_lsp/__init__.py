"""Registers, spills, occupancy and SASS from the real nvcc, in the editor."""

__version__ = "0.2.0"
