"""Decides whether the ApplicationMaster may shrink.

Hadoop sizes it for the largest jobs, and in a small one it holds a third of the memory-seconds.
No history has its peak, so it shrinks only where it runs nothing but Hadoop's scheduling and a
committer that renames files.
"""

from collections.abc import Sequence

from simulator.hadoop import jvm
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import get_string
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_jvm_options, has_opaque_jvm_options
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.memory import get_virtual_memory_ratio
from simulator.mapreduce.workload import Workload

_CONTAINER_MB = 1024
_HEAP_MB = 640  # a full heap still leaves room for the JVM's native memory
_SMALL_AM = {"master_memory_mb": _CONTAINER_MB, "master_heap_mb": _HEAP_MB}
_MAX_TASK_COUNT = 1000  # other splits make up to eight times as many, and those fit too
_THREAD_STACKS_MB = 150  # of virtual memory, for the threads that it has beyond a task's

# The output formats and committers of MapReduce's own library. Parquet's reads every footer.
_LIBRARY_PACKAGES = ("org.apache.hadoop.mapred.", "org.apache.hadoop.mapreduce.")
# These take their committer from a class that the history does not name.
_DELEGATING_CLASSES = ("LazyOutputFormat", "FilterOutputFormat", "BindingPathOutputCommitter")
# On an object store, FileOutputFormat gets an S3A or manifest committer from the scheme's factory,
# and those load a record of every output file into the ApplicationMaster.
_RENAMING_FILE_SYSTEMS = frozenset({"file", "hdfs", "viewfs"})
_COMMITTER_FACTORY_KEYS = (
    "mapreduce.outputcommitter.factory.class",
    *(f"mapreduce.outputcommitter.factory.scheme.{scheme}" for scheme in _RENAMING_FILE_SYSTEMS),
)
_DEFAULT_COMMITTER_FACTORY = "org.apache.hadoop.mapreduce.lib.output.FileOutputCommitterFactory"


def build_am_sizes(workloads: Sequence[Workload], cluster: Cluster) -> list[Settings]:
    """Return the smaller ApplicationMaster, if it saves memory and suits all `workloads`."""
    get_granted_mb = cluster.scheduler.get_granted_mb
    if get_granted_mb(_CONTAINER_MB) >= get_granted_mb(PARAMETERS["master_memory_mb"].default):
        return []
    return [_SMALL_AM] if all(_can_use_small_am(job, cluster) for job in workloads) else []


def _can_use_small_am(workload: Workload, cluster: Cluster) -> bool:
    settings = workload.settings
    map_count = workload.input.compute_splits(settings)[1].sum()
    return (
        # Whoever gave it another size had a reason.
        all(settings[name] == PARAMETERS[name].default for name in _SMALL_AM)
        and Role.AM not in workload.killed_roles
        and not settings["uber"]
        and not jvm.get_min_heap_mb(get_jvm_options(workload.conf, Role.AM))
        and not has_opaque_jvm_options(workload.conf, Role.AM)
        and map_count + settings["reduces"] <= _MAX_TASK_COUNT
        and _commits_by_renaming(workload)
        and _passes_virtual_memory_check(workload, cluster)
    )


def _commits_by_renaming(workload: Workload) -> bool:
    conf = workload.conf
    output_classes = [get_string(conf, key) for key in keys.OUTPUT_KEYS if key in conf]
    factories = {get_string(conf, key) for key in _COMMITTER_FACTORY_KEYS}
    return (
        all(map(_is_renaming_class, output_classes))
        and factories <= {"", _DEFAULT_COMMITTER_FACTORY}
        and workload.file_systems <= _RENAMING_FILE_SYSTEMS
    )


def _is_renaming_class(name: str) -> bool:
    return name.startswith(_LIBRARY_PACKAGES) and not name.endswith(_DELEGATING_CLASSES)


def _passes_virtual_memory_check(workload: Workload, cluster: Cluster) -> bool:
    """Assume that it maps as much beside its heap as the map tasks did, which the nodes passed."""
    configured_ratio = get_virtual_memory_ratio(workload.conf)
    if not configured_ratio:
        return True
    task_virtual_mb = workload.peaks[Role.MAP].virtual
    if not task_virtual_mb:
        return False
    get_granted_mb = cluster.scheduler.get_granted_mb
    non_heap_mb = task_virtual_mb - workload.settings["map_heap_mb"] + _THREAD_STACKS_MB
    required_ratio = (non_heap_mb + _HEAP_MB) / get_granted_mb(_CONTAINER_MB)
    observed_ratio = task_virtual_mb / get_granted_mb(workload.settings["map_memory_mb"])
    return bool(required_ratio <= max(configured_ratio, observed_ratio))
