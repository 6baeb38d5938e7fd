"""Files, locks and facts of the local host."""
