"""`apply` and `rollback`: chooses a cluster's defaults, writes them, and reverts them."""
