"""Checks each setting, connection and permission that mrtune needs, and gives the fix."""
