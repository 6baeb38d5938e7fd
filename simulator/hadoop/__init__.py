"""Hadoop's parameters, keys and run records, without I/O and for Python 3.9."""
