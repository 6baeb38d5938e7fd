"""Reads finished jobs from Hadoop's history files and from the JobHistory Server."""

from connectors.history.mapreduce.files import read_job

__all__ = ["read_job"]
