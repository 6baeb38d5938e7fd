"""What a job does with its data, whatever its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from simulator.hadoop.conf_values import Conf
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings, runs_child_process
from simulator.mapreduce.dataflow.splits import Input
from simulator.mapreduce.settings_batch import build_batch
from simulator.modelling.batch import Array

_DATABASE_CLASSES = ("sqoop", "hbase", "dbinput", "dboutput", "jdbc", "cassandra", "mongo")
_LOG_EXTRAPOLATION = 40  # how far the combiner's curve extends beyond its points


@dataclass(frozen=True)
class MemoryPeaks:
    """The peaks of one kind of task, in MB. Without counters, they equal its limits."""

    heap: float  # committed, which is an upper bound on what was live
    physical: float
    native: float
    virtual: float
    is_true_peak: bool = True  # False where the counters hold only a last snapshot


@dataclass(frozen=True)
class Workload:
    conf: Conf
    input: Input
    input_records: float
    map_records: float  # of map output, before any combiner
    map_bytes: float
    groups: float  # distinct keys
    output_bytes: float
    peaks: Mapping[str, MemoryPeaks]  # by task kind
    # (records in, records out) of the combiner, ascending; empty without a combiner.
    combiner: tuple[tuple[float, float], ...] = ()
    heaviest_key_share: float = 0.0  # of the shuffle, that no number of reducers can divide
    map_spread: float = 0.0  # standard deviation of the log durations of maps of equal size
    slowest_map: float = 1.0  # its CPU for each byte, over the median map's
    remote_share: float = 0.0  # of maps that read over the network
    default_collector: str = "g1"
    pinned: Mapping[str, str] = field(default_factory=dict)
    observed_node_mb: int = 0  # the most memory that its tasks held on one node
    missing_data: tuple[str, ...] = ()  # what the history lacked
    # Roles with an unexplained kill or a restarted ApplicationMaster.
    killed_roles: frozenset[str] = frozenset()
    file_systems: frozenset[str] = frozenset()  # URI schemes in its counters, in lower case

    @cached_property
    def settings(self) -> dict[str, Any]:
        return get_effective_settings(self.conf)

    @cached_property
    def encoded_settings(self) -> Array:
        """The values of `settings` as numbers, in the same order."""
        return np.concatenate(list(build_batch([self.settings]).values()))

    @property
    def record_bytes(self) -> float:
        """The mean size of a map output record."""
        return self.map_bytes / max(self.map_records, 1)

    @cached_property
    def streams(self) -> bool:
        """Whether its user code runs in a child process of the JVM, as in Hadoop Streaming."""
        return runs_child_process(self.conf)

    @property
    def loads_database(self) -> bool:
        classes = " ".join(self.conf.get(key, "") for key in keys.CLASS_KEYS).lower()
        return any(name in classes for name in _DATABASE_CLASSES)

    @cached_property
    def _combiner_curve(self) -> tuple[Array, Array]:
        """The logarithms of the combiner's points, with one extrapolated point at each end."""
        log_in, log_out = np.log(np.array(self.combiner)).T
        chord_slope = log_out[0] / max(log_in[0], 1e-9)
        slopes = np.diff(log_out) / np.diff(log_in) if len(log_in) > 1 else np.array([chord_slope])
        # The curve is concave, so the slope below its first point lies between these two.
        first_slope = (chord_slope + min(slopes[0], chord_slope)) / 2
        last_slope = min(slopes[-1], chord_slope)
        span = _LOG_EXTRAPOLATION
        return (
            np.array([log_in[0] - span, *log_in, log_in[-1] + span]),
            np.array([log_out[0] - span * first_slope, *log_out, log_out[-1] + span * last_slope]),
        )

    def count_combined_records(self, records: Array) -> Array:
        """Return the combiner's output for `records` of input: a power law between its points."""
        if not self.combiner:
            return records
        combined = np.exp(np.interp(np.log(records + 1e-9), *self._combiner_curve))
        return np.asarray(np.minimum(combined, records))

    def scale_input(self, factor: float) -> Workload:
        """Return the workload for `factor` times the input. Output grows as distinct keys do."""
        keys_before, keys_after = self.count_combined_records(
            self.map_records * np.array([1, factor])
        )
        key_growth = keys_after / keys_before if keys_before else factor
        return replace(
            self,
            input=self.input.scale_size(factor),
            input_records=self.input_records * factor,
            map_records=self.map_records * factor,
            map_bytes=self.map_bytes * factor,
            groups=self.groups * key_growth,
            output_bytes=self.output_bytes * key_growth,
        )
