"""Flow tables, their eviction policies, and synthetic traffic."""
