"""Processes, files, scratch space and the cache: the only code that knows the operating system."""
