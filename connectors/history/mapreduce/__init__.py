"""Reads MapReduce job histories."""
