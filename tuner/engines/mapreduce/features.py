"""The DQN's features of a MapReduce command, in units that mean the same for every job.

Trained agents depend on the order and scale of the features, which `CHECKPOINT_FORMAT` identifies.
The constant factors bring each feature near the range -1 to 1.
"""

from collections.abc import Sequence

import numpy as np

from policies.environment import Array
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.containers import G1, count_slots
from simulator.mapreduce.hardware import compute_hardware
from simulator.mapreduce.model import SimulatedStage
from simulator.mapreduce.priors import PRIORS, build_rates, get_log_priors
from simulator.mapreduce.settings_batch import build_batch
from simulator.units import MB
from tuner.tuning.evaluator import CandidateEvaluator, Evaluation

# An opaque value, stored in each checkpoint. Change it whenever a feature changes its meaning.
CHECKPOINT_FORMAT = "edbf8aadff968f70"

# The ids of the parameters that each dimension sets. A dimension's index here is its id.
DIMENSION_PARAMETERS = (
    ("split_min", "split_max", "combine_files"),
    ("map_memory_mb", "map_heap_mb"),
    ("map_limit",),
    ("map_speculative",),
    ("io_buffer",),
    ("heartbeat_ms",),
    ("uber", "uber_maps", "uber_bytes", "master_memory_mb", "master_heap_mb"),
    ("map_collector",),
    ("map_quick_jit",),
    ("master_collector",),
    ("master_quick_jit",),
    ("reduces",),
    ("sort_mb",),
    ("spill_percent",),
    ("sort_factor",),
    ("combine_spills",),
    ("compress", "codec"),
    ("slowstart",),
    ("parallel_copies",),
    ("shuffle_buffer", "shuffle_segment", "shuffle_merge"),
    ("reduce_buffer",),
    ("reduce_memory_mb", "reduce_heap_mb"),
    ("reduce_speculative",),
    ("reduce_collector",),
    ("reduce_quick_jit",),
)
_DIMENSION_IDS = {
    parameter_id: dimension_id
    for dimension_id, parameter_ids in enumerate(DIMENSION_PARAMETERS)
    for parameter_id in parameter_ids
}
MAX_FEATURE_MAGNITUDE = 6  # Clipping keeps a job that differs from all training jobs in range.
MIN_PRIOR_LOG_STD = 0.5  # by which a rate's distance from its prior is divided

_PRIOR_LOG_MEANS, _PRIOR_LOG_STDS = get_log_priors(PRIORS)


def _scale_log(value: Array | float) -> Array:
    """Return the logarithm to base 4, with a floor."""
    return np.asarray(np.log2(np.maximum(value, 1e-3)) / 2)


def _find_dimension_id(dimension_values: Sequence[Settings]) -> int:
    """Return the id of the dimension whose values are the changes `dimension_values`."""
    return min(_DIMENSION_IDS[name] for changes in dimension_values for name in changes)


class MapReduceFeatureEncoder:
    """The `FeatureEncoder` of one command. Its job features are those of the largest stage."""

    def __init__(self, evaluator: CandidateEvaluator) -> None:
        self._evaluator = evaluator
        self._space = evaluator.space
        self._cluster = evaluator.guard.cluster
        self._profiles = evaluator.models
        self._largest = max(self._profiles, key=lambda profile: profile.workload.input.total_bytes)
        rates = build_rates(self._largest.log_parameters[None])
        map_memory_mb = self._largest.workload.settings["map_memory_mb"]
        self._core_count = compute_hardware(self._cluster, rates, map_memory_mb).cores.item()

        dimensions = self._space.dimensions.values()
        self.dimension_ids = np.array([_find_dimension_id(values) for values in dimensions], int)
        magnitudes = [self._compute_magnitudes(values) for values in dimensions]
        # For each action, the magnitude of the value that it sets less that of the baseline's.
        self.action_magnitudes = np.concatenate([values - values[0] for values in magnitudes])
        self._first_actions = np.cumsum(self._space.sizes) - self._space.sizes
        self._job_features = self._encode_job()

    def encode_states(self, candidates: Array, evaluation: Evaluation) -> Array:
        """Return the features of the job, its stages, each dimension's value, and the prediction.

        The stages' features are averaged, weighted by their runtimes.
        """
        runtimes_s = [stage.times.runtime_s[0, :, None] for stage in evaluation.stages]
        weighted_stage_features = sum(
            runtime_s * self._encode_stage(stage)
            for runtime_s, stage in zip(runtimes_s, evaluation.stages, strict=True)
        )
        magnitudes = np.zeros((len(candidates), len(DIMENSION_PARAMETERS)))
        magnitudes[:, self.dimension_ids] = self._get_magnitudes(candidates)
        is_changed = np.zeros_like(magnitudes)
        is_changed[:, self.dimension_ids] = candidates > 0
        baseline = self._evaluator.baseline
        log_runtime_ratio = np.log(evaluation.prediction.runtime_s / baseline.runtime_s)
        log_memory_ratio = np.log(evaluation.prediction.memory_gb_s / baseline.memory_gb_s)
        columns = [
            np.broadcast_to(self._job_features, (len(candidates), len(self._job_features))),
            weighted_stage_features / sum(runtimes_s),
            magnitudes,
            is_changed,
            2 * log_runtime_ratio,
            2 * log_memory_ratio,
            np.tanh(10 * log_runtime_ratio),
            np.tanh(10 * log_memory_ratio),
        ]
        features = np.nan_to_num(np.column_stack(columns))
        return np.asarray(features.clip(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE), np.float32)

    def encode_actions(self, candidates: Array) -> Array:
        """Return each action's distance from the baseline and from the candidate, and its index."""
        value_indices = self._space.action_value_index
        current_magnitudes = self._get_magnitudes(candidates)[:, self._space.action_dimension]
        features = (
            self.action_magnitudes,
            self.action_magnitudes - current_magnitudes,
            np.where(value_indices > 0, value_indices / 4, -1),
        )
        return np.stack(np.broadcast_arrays(*features), axis=1)

    def _get_magnitudes(self, candidates: Array) -> Array:
        return np.asarray(self.action_magnitudes[self._first_actions + candidates])

    def _compute_magnitudes(self, dimension_values: Sequence[Settings]) -> Array:
        """Return a number for each value, on a scale on which the runtime changes smoothly."""
        workload = self._largest.workload
        rows = [{**workload.settings, **changes} for changes in dimension_values]
        dimension_id = _find_dimension_id(dimension_values)
        if dimension_id == _DIMENSION_IDS["split_max"]:
            map_counts = [workload.input.compute_splits(row)[1].sum() for row in rows]
            return _scale_log(np.array(map_counts))
        if dimension_id == _DIMENSION_IDS["map_limit"]:
            return _scale_log(count_slots(self._cluster, build_batch(rows), "map"))
        magnitudes = []
        for name in dict.fromkeys(name for changes in dimension_values for name in changes):
            values = np.array([PARAMETERS[name].encode(row[name]) for row in rows])
            is_fraction = PARAMETERS[name].max_value <= 1
            magnitudes.append(2 * values if is_fraction else _scale_log(values + 1))
        return np.asarray(np.mean(magnitudes, axis=0))

    def _encode_job(self) -> Array:
        """Return the features that all candidates share: rates, cluster, objective and workload."""
        workload = self._largest.workload
        cluster = self._cluster
        objective = self._evaluator.objective
        baseline_runtime_s = self._evaluator.baseline.runtime_s.item()
        log_rate_offsets = self._largest.log_parameters - _PRIOR_LOG_MEANS
        features = [
            *(log_rate_offsets / np.maximum(_PRIOR_LOG_STDS, MIN_PRIOR_LOG_STD)),
            *np.isin(np.arange(len(DIMENSION_PARAMETERS)), self.dimension_ids),
            _scale_log(cluster.host_count),
            _scale_log(self._core_count / 16),
            _scale_log(workload.record_bytes / 64),
            _scale_log(workload.slowest_map),
            _scale_log(objective.get_max_runtime_ratio(baseline_runtime_s)),
            objective.kind == "runtime",
            len(self._profiles) - 1,
            cluster.host_count > 1,
            cluster.scheduler.counts_vcores,
            len(cluster.nodes) > 1,
            bool(workload.combiner),
            workload.streams,
            5 * workload.map_spread,
            5 * workload.heaviest_key_share,
        ]
        return np.array(features)

    def _encode_stage(self, stage: SimulatedStage) -> Array:
        runtime_s = stage.times.runtime_s[0]
        features = [
            4 * stage.times.setup[0] / runtime_s,
            4 * stage.times.allocation[0] / runtime_s,
            *self._encode_phase(stage, "map"),
            *self._encode_phase(stage, "reduce"),
            _scale_log(runtime_s / 128),
            *self._encode_dataflow(stage),
        ]
        return np.array(np.broadcast_arrays(*features), dtype=np.float32).T

    def _encode_phase(self, stage: SimulatedStage, role: str) -> list[Array]:
        """Return the time breakdown, waves and memory use of the map or the reduce tasks."""
        flow = stage.flow
        settings = flow.settings
        is_map = role == "map"
        task_counts = flow.map_count if is_map else flow.reduce_count
        cost = stage.times.map_cost if is_map else stage.times.reduce_cost
        phase_s = stage.times.maps[0] if is_map else stage.times.reduces[0]
        phase_share = phase_s / stage.times.runtime_s[0]
        task_count = np.maximum(task_counts.sum(axis=0), 1)
        slot_count = count_slots(self._cluster, settings, role)
        wave_count = np.ceil(task_count / slot_count)
        heap_mb = settings[f"{role}_heap_mb"]
        peaks = stage.profile.workload.peaks[role]
        uncontended_task_s = cost.uncontended_s[0, 0] + 1e-6
        task_time_components = (
            cost.jvm_start,
            cost.warm_up,
            cost.processing,
            cost.framework,
            cost.gc,
            cost.merging,
            cost.idle_s,
        )
        return [
            *(seconds[0, 0] / uncontended_task_s for seconds in task_time_components),
            2 * phase_share,
            _scale_log(phase_share + 0.01),
            _scale_log(phase_s / wave_count / uncontended_task_s + 0.1),
            _scale_log(uncontended_task_s / 16),
            _scale_log(cost.disk_bytes[0, 0] / uncontended_task_s / (16 * MB) + 0.1),
            _scale_log(task_count / slot_count),
            _scale_log(slot_count / self._core_count),
            _scale_log(task_count / self._core_count),
            task_count / wave_count / slot_count,
            1 / wave_count,
            _scale_log(heap_mb / 820),
            peaks.heap / heap_mb,
            peaks.physical / settings[f"{role}_memory_mb"],
            settings[f"{role}_collector"] == G1,
            settings[f"{role}_speculative"],
        ]

    def _encode_dataflow(self, stage: SimulatedStage) -> list[Array]:
        """Return the split sizes, spills and shuffle of the largest map and reducer."""
        flow = stage.flow
        settings = flow.settings
        job_input = stage.profile.workload.input
        command_input_bytes = max(self._largest.workload.input.total_bytes, 1)
        map_count = flow.map_count.sum(axis=0)
        spill_count = flow.maps.spills[0]
        fetched_bytes = flow.reduces.total[0] + 1
        fetched_heap_ratio = fetched_bytes / (settings["reduce_heap_mb"] * MB)
        shuffle_components = (
            flow.reduces.direct,
            flow.reduces.merged_early,
            flow.reduces.evicted,
            flow.reduces.kept,
            flow.reduces.rewritten,
        )
        return [
            flow.uber,
            _scale_log(job_input.total_bytes / self._core_count / (64 * MB)),
            _scale_log(flow.map_input[0] / job_input.block_bytes),
            _scale_log(flow.map_input[0] * map_count / command_input_bytes),
            _scale_log(flow.map_records[0] / flow.maps.per_spill[0]),
            1 / np.maximum(spill_count, 1),
            _scale_log(spill_count / settings["sort_factor"] + 0.1),
            flow.maps.final[0] / (flow.map_records[0] + 1),
            _scale_log(settings["sort_mb"] / 100),
            4 * settings["sort_mb"] / settings["map_heap_mb"],
            _scale_log(fetched_heap_ratio),
            np.minimum(fetched_heap_ratio, 2),
            _scale_log(fetched_heap_ratio / map_count + 0.01),
            *(byte_counts[0] / fetched_bytes for byte_counts in shuffle_components),
            settings["spill_percent"],
            settings["slowstart"],
            settings["compress"],
            settings["compress"] * (settings["codec"] == 0),
            _scale_log(settings["io_buffer"] / 2**15),
        ]
