"""Guards for recorded jobs, and queries on what a guard lets through."""

import numpy as np

from simulator.hadoop.cluster import Cluster, NodeClass
from simulator.hadoop.permissions import PERMISSIONS
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from simulator.mapreduce.settings_batch import build_batch
from tests.support.real_runs import load_baseline, load_first_job, load_workload, replace_counters
from tuner.engines.mapreduce.safety.constraints import build_guard

SANDBOX = load_baseline("terasort").cluster
SHARED_CLUSTER = Cluster((NodeClass(20, 16384),), hadoop_version=(3, 4, 2))


def build_job_guard(conf=None, cluster=SANDBOX, allow=PERMISSIONS, job="terasort", **fields):
    """Return the guard of a recorded `job`, with `conf` and the `fields` of its run replaced."""
    return build_guard([load_workload(job, conf, **fields)], cluster, allow)


def build_run_guard(*runs, cluster=SHARED_CLUSTER):
    """Return the guard, with no permission, of one job's `runs`. The first is the baseline."""
    return build_guard([extract_workload(runs)], cluster)


def build_sized_run(container_mb, heap_mb, physical_mb, committed_mb, conf=None):
    """Return a terasort run whose tasks had and used this memory. None removes a counter."""
    sizes = {}
    for role in ("map", "reduce"):
        sizes[f"mapreduce.{role}.memory.mb"] = str(container_mb)
        sizes[f"mapreduce.{role}.java.opts"] = f"-Xmx{heap_mb}m"
    return replace_counters(
        load_first_job("terasort", sizes | (conf or {})),
        PHYSICAL_MEMORY_BYTES=physical_mb,
        MAP_PHYSICAL_MEMORY_BYTES_MAX=physical_mb,
        REDUCE_PHYSICAL_MEMORY_BYTES_MAX=physical_mb,
        COMMITTED_HEAP_BYTES=committed_mb,
    )


def is_safe(guard, **changes):
    return guard.check_safety(guard.compute_dataflows(build_batch([changes])))[0]


def is_proposable(guard, **changes):
    return guard.check_proposals(guard.compute_dataflows(build_batch([changes])))[0]


def get_searched_names(guard):
    dimensions = guard.space.dimensions.values()
    return {name for values in dimensions for changes in values for name in changes}


def sample_safe_settings(guard):
    """Return a seeded sample of the guard's safe candidates, each with every parameter."""
    candidates = guard.space.sample_candidates(np.random.default_rng(0), 1500, 0.3)
    flows = guard.compute_dataflows(guard.space.build_batch(candidates))
    safe_candidates = candidates[guard.check_safety(flows)]
    assert len(safe_candidates) > 50
    baseline = guard.constraints.baseline_settings
    return [baseline | guard.space.get_changes(candidate) for candidate in safe_candidates]
