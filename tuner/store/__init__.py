"""The database of jobs, runs and decisions."""
