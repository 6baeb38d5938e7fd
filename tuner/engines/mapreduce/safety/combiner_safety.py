"""The parameters that decide how often a job's own combiner runs, and on which records.

Hadoop may run a combiner any number of times. One that is not associative and commutative, such as
one that averages or counts its values, gives the job another result when that number changes.
"""

from collections.abc import Iterable

from simulator.hadoop.conf_values import get_string
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.workload import Workload

_NEW_API_COMBINER_KEY, _OLD_API_COMBINER_KEY = keys.COMBINER_KEYS

# Prefixes of the classes that were written to run any number of times. Streaming's PipeCombiner
# and ChainReducer are not among them, because they run the job's own code.
_LIBRARY_COMBINERS = (
    "org.apache.hadoop.mapreduce.lib.reduce.",
    "org.apache.hadoop.mapreduce.lib.aggregate.",
    "org.apache.hadoop.mapred.lib.aggregate.",
    "org.apache.hadoop.mapred.lib.IdentityReducer",
    "org.apache.hadoop.mapred.lib.LongSumReducer",
    "org.apache.hadoop.hive.",
    "org.apache.pig.",
)

# MapTask runs the combiner on each partition of each spill, and once more in the final merge from
# `combine.minspills` spills. Intermediate merge passes never run it, so the sort factor is free.
_MAP_SIDE_PARAMETERS = frozenset(
    {
        "split_min",
        "split_max",
        "maps_hint",
        "combine_files",
        "reduces",
        "sort_mb",
        "spill_percent",
        "combine_spills",
    }
)

# MergeManagerImpl runs an old-API combiner in each in-memory merge. Its thresholds are shares of
# Runtime.maxMemory(), which depends on the heap and on the collector's survivor spaces. The order
# in which map outputs arrive differs between any two runs, whatever the settings.
_REDUCE_SIDE_PARAMETERS = frozenset(
    {
        "shuffle_buffer",
        "shuffle_segment",
        "shuffle_merge",
        "reduce_heap_mb",
        "reduce_collector",
        "uber",
        "uber_maps",
        "uber_bytes",
    }
)
# An uber job's reducer runs in the ApplicationMaster's JVM.
_UBER_REDUCE_SIDE_PARAMETERS = frozenset({"master_heap_mb", "master_collector"})


def find_combiner_parameters(workloads: Iterable[Workload]) -> frozenset[str]:
    """Return the names of the parameters that need the permission `spills` for these jobs."""
    return frozenset().union(*map(_find_job_parameters, workloads))


def find_combiner_changes(changes: Settings, workloads: Iterable[Workload]) -> list[str]:
    """Return the names in `changes` that need the permission `spills` for these jobs."""
    combiner_parameters = find_combiner_parameters(workloads)
    return [name for name in changes if name in combiner_parameters]


def _find_job_parameters(workload: Workload) -> frozenset[str]:
    old_api_class = get_string(workload.conf, _OLD_API_COMBINER_KEY)
    # Task.CombinerRunner prefers the old API's class where both are set.
    combiner_class = old_api_class or get_string(workload.conf, _NEW_API_COMBINER_KEY)
    # Release 0.4.0 did not store the class, so only the counters show that there is one.
    has_combiner = bool(combiner_class or workload.combiner) and workload.settings["reduces"] > 0
    if not has_combiner or combiner_class.startswith(_LIBRARY_COMBINERS):
        return frozenset()
    if combiner_class and not old_api_class:
        return _MAP_SIDE_PARAMETERS
    both_sides = _MAP_SIDE_PARAMETERS | _REDUCE_SIDE_PARAMETERS
    return both_sides | _UBER_REDUCE_SIDE_PARAMETERS if workload.settings["uber"] else both_sides
