"""A network of routers, the messages between them, and a check of their tables."""
