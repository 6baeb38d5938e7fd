"""The engine-neutral tuning loop, with its state, guard and objective."""
