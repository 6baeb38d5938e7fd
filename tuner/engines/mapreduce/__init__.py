"""The MapReduce engine."""
