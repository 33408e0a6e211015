"""From bytes to deltas: decode, route, align, track. Nothing here does I/O or reads a clock."""
