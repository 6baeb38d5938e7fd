"""Numerical building blocks that the engines' models share."""
