"""State and a cause in, state and events out. Nothing here does I/O or reads a clock."""
