"""Fits the model to the history of a job."""
