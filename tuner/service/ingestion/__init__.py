"""Reads finished applications into the database."""
