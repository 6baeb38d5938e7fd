"""The wall clock, in the unit of Hadoop's timestamps."""

import time


def get_time_ms() -> int:
    """Return the milliseconds since the epoch. The clock may jump in either direction."""
    return round(time.time() * 1000)
