"""The HTTP client for Hadoop's web services."""
