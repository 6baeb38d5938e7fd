"""The application: commands, the tuning loop, the service and the database."""
