"""Suspends most shadow tables during stable traffic, because they dominate the cost of a miss."""

# All are in periods.
_STABLE_BEFORE_SUSPENSION = 256
_CYCLE_LENGTH = 128
_ACTIVE_LENGTH = 16  # at the start of each cycle
_WARM_UP_LENGTH = 4  # at the start of the active part


class ShadowSchedule:
    """Traffic is stable until the selected shadow falls behind LRU. Those two always run."""

    def __init__(self) -> None:
        self._stable_period_count = 0

    @property
    def is_suspended(self) -> bool:
        count = self._stable_period_count
        return count >= _STABLE_BEFORE_SUSPENSION and count % _CYCLE_LENGTH >= _ACTIVE_LENGTH

    @property
    def is_comparable(self) -> bool:
        """Whether all shadows are running, and have warmed up since their suspension."""
        count = self._stable_period_count
        if count < _STABLE_BEFORE_SUSPENSION:
            return True
        return _WARM_UP_LENGTH <= count % _CYCLE_LENGTH < _ACTIVE_LENGTH

    def end_period(self, was_stable: bool) -> None:
        self._stable_period_count = self._stable_period_count + 1 if was_stable else 0
