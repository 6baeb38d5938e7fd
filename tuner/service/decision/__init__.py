"""Decides the status and the next settings of each job."""
