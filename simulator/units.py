"""Units of size and time."""

MB = 2**20
DAY_MS = 86_400_000
