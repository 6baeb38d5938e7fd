"""The MapReduce performance model. It is vectorized over settings, and does no I/O."""
