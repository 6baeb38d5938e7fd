"""Computes the records and bytes that pass through each task."""
