"""Several hosts on one machine: Linux namespaces, shaped links and rate-limited disks."""
