"""Whether a job would fail under some settings, and why."""

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf, get_string
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.limits import Limit, LimitViolation, check_limits
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.mapreduce.containers import G1
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.memory import MemoryModel
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array

MAX_LOAD = 0.9  # of any heap or container, unless the job has already run with more
MAX_ESTIMATED_RISK = 0.95  # 1 is reserved for a certain failure

_DEFAULT_INPUT_GROWTH = 1.5
_CERTAIN_OVERLOAD = 0.6  # memory needs are upper bounds, so a small excess often passes
_UNKNOWN_CODEC_RISK = 0.5
_FIRST_VERSION_WITH_SNAPPY_JAR = (3, 3, 1)

_DEFAULT_OUTPUT_COLLECTOR = "org.apache.hadoop.mapred.MapTask$MapOutputBuffer"
_NATIVE_OUTPUT_COLLECTOR = "org.apache.hadoop.mapred.nativetask.NativeMapOutputCollectorDelegator"
_NATIVE_COLLECTOR_CODECS = ("gzip", "lz4", "snappy")

_MEMORY_DESCRIPTIONS = {
    Limit.SHUFFLE_HEAP: "too little {role} heap for the shuffle",
    Limit.HEAP: "too little {role} heap",
    Limit.PHYSICAL_MEMORY: "too little room in the {role} container",
    Limit.VIRTUAL_MEMORY: "too little virtual memory for the {role}",
}
_UNKNOWN_CODEC = LimitViolation(
    Limit.CODEC, Role.MAP, "the workers are not known to have this codec"
)
_REFUSED_CODEC = LimitViolation(
    Limit.CODEC, Role.MAP, "the native map output collector takes only gzip, LZ4 and Snappy"
)


def uses_default_output_collector(conf: Conf) -> bool:
    """Return whether maps sort in Hadoop's MapOutputBuffer, and not natively or in a plugin."""
    return get_string(conf, keys.MAP_OUTPUT_COLLECTOR) in ("", _DEFAULT_OUTPUT_COLLECTOR)


def get_available_codecs(workload: Workload, cluster: Cluster) -> list[str]:
    """Return the codecs worth trying that are known to work. A missing one fails every map."""
    codecs = []
    # Another collector compresses by itself, with the codecs that it was built with.
    if uses_default_output_collector(workload.conf):
        codecs.append("zlib")  # which is part of Java
        if (cluster.hadoop_version or ()) >= _FIRST_VERSION_WITH_SNAPPY_JAR:
            codecs.append("snappy")
    if workload.settings["compress"]:
        codecs.append(workload.settings["codec"])
    return codecs


class FailureRisk:
    """Estimates one job's risk on `cluster`, with buffers sized for `input_growth` of its input."""

    def __init__(
        self, workload: Workload, cluster: Cluster, input_growth: float = _DEFAULT_INPUT_GROWTH
    ) -> None:
        self.memory = MemoryModel(workload, input_growth)
        self._cluster = cluster
        baseline_loads = self.memory.compute_loads(self.memory.baseline, cluster)
        self._max_loads = {
            limit: np.maximum(MAX_LOAD, load + 1e-3) for limit, load in baseline_loads.items()
        }
        codecs = PARAMETERS["codec"].choices
        known_codecs = [*get_available_codecs(workload, cluster), "gzip", "bzip2"]
        self._is_codec_unknown = ~np.isin(codecs, known_codecs)
        # In a list of collectors, MapTask falls back to the next one instead of failing.
        is_native = get_string(workload.conf, keys.MAP_OUTPUT_COLLECTOR) == _NATIVE_OUTPUT_COLLECTOR
        self._is_codec_refused = is_native & ~np.isin(codecs, _NATIVE_COLLECTOR_CODECS)

    def estimate_violations(self, flow: Dataflow) -> dict[LimitViolation, Array]:
        """Return each violation's risk: 1 if it is certain, else a rough grade of the overload."""
        settings = flow.settings
        risks = check_limits(settings, self._cluster, settings["map_collector"] != G1)
        for (limit, role), load in self.memory.compute_loads(flow, self._cluster).items():
            description = f"{_MEMORY_DESCRIPTIONS[limit].format(role=role)} for the observed peaks"
            overload = (load - self._max_loads[limit, role]) / _CERTAIN_OVERLOAD
            risks[LimitViolation(limit, role, description)] = overload.clip(0, MAX_ESTIMATED_RISK)
        codec_index = settings["codec"].astype(int)
        compresses = (settings["compress"] > 0) & (settings["reduces"] > 0)
        is_refused = compresses & self._is_codec_refused[codec_index]
        is_unknown = compresses & self._is_codec_unknown[codec_index] & ~is_refused
        risks[_REFUSED_CODEC] = is_refused
        risks[_UNKNOWN_CODEC] = np.where(is_unknown, _UNKNOWN_CODEC_RISK, 0)
        return risks

    def find_certain_violations(self) -> list[LimitViolation]:
        """Return the violations that are certain to fail the job under its baseline settings."""
        risks = self.estimate_violations(self.memory.baseline)
        return [violation for violation, risk in risks.items() if risk == 1]
