"""Readers of site files and cluster files."""
