"""The guard, which decides what settings a command may get."""
