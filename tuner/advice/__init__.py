"""Recommendations from job history alone."""
