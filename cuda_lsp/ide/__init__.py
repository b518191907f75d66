"""Pure: binaries, text and settings in; hints, hovers, diagnostics, fixes and listings out."""
