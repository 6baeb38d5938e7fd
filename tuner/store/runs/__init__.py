"""The stored trials and applications."""
