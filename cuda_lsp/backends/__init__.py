"""From a compile input to a Binary."""
