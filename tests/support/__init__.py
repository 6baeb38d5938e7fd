"""Fakes, builders and process helpers that tests share."""
