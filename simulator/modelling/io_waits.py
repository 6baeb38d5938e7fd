"""How much longer waves of tasks take because they wait for disks and links."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.modelling.batch import Array
from simulator.modelling.waves import Waves

_SYNCHRONIZED_WAVE_COUNT = 2  # after these, a host's tasks no longer reach each step together


class TaskStep(NamedTuple):
    """One step that every task of a phase passes through, such as a map's final merge."""

    share: Array  # of the tasks' duration without I/O waits
    disk_s: Array  # that the disks need for this step of all tasks
    network_s: Array


def compute_io_waits(waves: Waves, steps: Sequence[TaskStep]) -> list[Array]:
    """Return the seconds that the I/O of each of `steps` adds to `waves`.

    Tasks that start together reach each step together, so one step's CPU cannot hide another's
    I/O. Over many waves they drift apart, and only the totals compete.
    """
    duration_s = waves.duration_s
    waits_s = [
        _compute_wait_s(step.share * duration_s, step.disk_s, step.network_s) for step in steps
    ]
    steady_s = _compute_wait_s(
        duration_s, sum(step.disk_s for step in steps), sum(step.network_s for step in steps)
    )
    synchronized_share = np.minimum(_SYNCHRONIZED_WAVE_COUNT / waves.wave_count, 1)
    scale = synchronized_share + (1 - synchronized_share) * steady_s / (sum(waits_s) + 1e-9)
    return [wait_s * scale for wait_s in waits_s]


def add_io_waits(waves: Waves, waits_s: Sequence[Array]) -> Waves:
    factor = 1 + sum(waits_s) / (waves.duration_s + 1e-9)
    return waves._replace(
        full_s=waves.full_s * factor, tail_s=waves.tail_s * factor, busy_s=waves.busy_s * factor
    )


def _compute_wait_s(running_s: Array, disk_s: Array | int, network_s: Array | int) -> Array:
    """Return the time that I/O adds to `running_s`. It comes in bursts, so they overlap in part."""
    return np.asarray(np.sqrt(running_s**2 + (disk_s**2 + network_s**2)) - running_s)
