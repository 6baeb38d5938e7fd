"""Workloads that need no history."""
