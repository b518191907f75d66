"""Pure: C++ text, before and after preprocessing."""
