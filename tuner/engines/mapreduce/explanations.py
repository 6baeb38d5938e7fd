"""Describes changes to MapReduce settings: their values, their effect and the evidence."""

from collections.abc import Sequence
from statistics import fmean

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce.effective_settings import format_value
from simulator.hadoop.mapreduce.parameters import LONG_MAX, PARAMETERS
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.hadoop.parameter import Parameter, ParameterKind, Settings
from simulator.mapreduce.calibration.workload_extraction import get_counter_values, get_input_bytes
from simulator.mapreduce.containers import count_slots
from simulator.mapreduce.dataflow.job_flow import compute_dataflow
from simulator.mapreduce.dataflow.splits import SPLIT_PARAMETERS
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array
from simulator.units import MB
from tuner.tuning.descriptions.explanations import Change, ChangeDescription, Reason, build_reasons
from tuner.tuning.evaluator import CandidateEvaluator

_FLAG_LABELS = {"heap": "heap in MB", "collector": "collector", "quick_jit": "C1 compiler only"}
_SHUFFLE_BUFFER_PARAMETERS = ("shuffle_buffer", "shuffle_segment", "shuffle_merge")

# The effect of lowering a parameter, then that of raising it.
_DIRECTED_EFFECTS = {
    "reduces": (
        "Fewer reducers start fewer containers, and write fewer output files.",
        "More reducers share the reduce work, and write more output files.",
    ),
    "sort_mb": (
        "A smaller sort buffer sorts each record faster, but fills and spills sooner.",
        "A larger sort buffer spills less often, and takes more of the map's heap.",
    ),
    "spill_percent": (
        "Spilling earlier lets the mapper continue while a spill is written.",
        "Spilling later makes fewer spills.",
    ),
    "sort_factor": (
        "Each merge pass opens fewer files.",
        "Merging more files in one pass rewrites less data.",
    ),
    "compress": (
        "Uncompressed map output saves CPU, and takes more disk and network time.",
        "Compressed map output saves disk and network time, and takes more CPU.",
    ),
    "io_buffer": (
        "Smaller stream buffers take less heap.",
        "Larger reads and writes need fewer system calls.",
    ),
    "slowstart": (
        "Reducers start earlier, and fetch map output while the remaining maps run.",
        "Reducers start later, and so hold no containers while they wait for maps.",
    ),
    "parallel_copies": (
        "Each reducer fetches from fewer hosts at once.",
        "Each reducer fetches from more hosts at once, which hides their latency.",
    ),
    "reduce_buffer": (
        "Less reduce input stays on the heap while the reduce function runs.",
        "More reduce input stays on the heap, and is not written to disk and read again.",
    ),
    "heartbeat_ms": (
        "The ApplicationMaster asks the ResourceManager more often, and gets containers sooner.",
        "The ApplicationMaster asks the ResourceManager less often.",
    ),
}


def explain_candidate(
    evaluator: CandidateEvaluator, candidate: Array, runs: Sequence[JobRun]
) -> list[Reason]:
    """Return the reasons for `candidate`, the largest gain first.

    `runs` are the jobs of one baseline run of the command. Each reason is of the longest of them,
    and names it if there are several.
    """
    modelled_runs = [run for run in runs if run.maps] or runs[:1]  # a job without maps has no model
    run, profile = max(
        zip(modelled_runs, evaluator.models, strict=False),
        key=lambda stage: stage[0].runtime_s or 0,
    )
    all_changes = evaluator.space.get_changes(candidate)

    def describe_changes(changes: Settings) -> ChangeDescription:
        evidence = _describe_evidence(PARAMETERS[next(iter(changes))], run)
        if evidence and len(runs) > 1:
            evidence = f"in stage {runs.index(run) + 1} of {len(runs)}, {evidence}"
        return ChangeDescription(
            list_changes(changes, profile.workload.settings),
            describe_effect(changes, all_changes, profile.workload, evaluator.guard.cluster),
            evidence,
        )

    return build_reasons(evaluator, candidate, describe_changes)


def list_changes(changes: Settings, baseline: Settings) -> list[Change]:
    """Return each of `changes` under its Hadoop key, with its value in `baseline`."""
    listed = []
    for name, value in changes.items():
        parameter = PARAMETERS[name]
        before = _format_value(parameter, baseline[name])
        after = _format_value(parameter, value)
        listed.append(Change(parameter.key, _FLAG_LABELS.get(parameter.flag, ""), before, after))
    return listed


def _format_value(parameter: Parameter, value: object) -> str:
    return "unset" if value == LONG_MAX else format_value(parameter, value)


def describe_effect(
    changes: Settings, all_changes: Settings, workload: Workload, cluster: Cluster
) -> str:
    """Return what `changes`, the values of one dimension, do as a part of `all_changes`."""
    name, value = next(iter(changes.items()))
    parameter = PARAMETERS[name]
    before = workload.settings[name]
    if parameter.role and parameter.is_memory_size:
        return _describe_container_effect(parameter.role, changes, all_changes, workload, cluster)
    if parameter.role and parameter.kind == ParameterKind.TASK_LIMIT:
        return _describe_limit_effect(parameter.role, value)
    if name in SPLIT_PARAMETERS:
        return _describe_split_effect(changes, workload)
    if parameter.kind == ParameterKind.SPECULATION and not value:
        return "Saves the CPU and containers of speculative attempts; a slow node is not covered."
    if name in _SHUFFLE_BUFFER_PARAMETERS:
        return "Changes how much map output a reducer holds on its heap before it merges to disk."
    if name in _DIRECTED_EFFECTS:
        effect_of_lowering, effect_of_raising = _DIRECTED_EFFECTS[name]
        return effect_of_raising if value > before else effect_of_lowering
    return parameter.description


def _describe_container_effect(
    role: str, changes: Settings, all_changes: Settings, workload: Workload, cluster: Cluster
) -> str:
    memory_name = f"{role}_memory_mb"
    heap_name = f"{role}_heap_mb"
    baseline = workload.settings
    if memory_name not in changes:
        if changes[heap_name] > baseline[heap_name]:
            return "A larger heap uses more of the same container, and needs fewer collections."
        return "A smaller heap leaves more of the same container to the JVM's native memory."
    is_larger = changes[memory_name] > baseline[memory_name]
    if role == Role.AM:
        comparison = "more" if is_larger else "less"
        return f"The ApplicationMaster holds {comparison} memory for as long as the job runs."

    if is_larger:
        effect = f"Each {role} task holds more memory, and gets a larger heap."
    else:
        effect = f"Each {role} task holds less memory, and still fits its measured peak."
    chosen = {**baseline, **all_changes}
    reverted = {**chosen, memory_name: baseline[memory_name]}
    batch = build_batch([reverted, chosen])
    slots_before, slots_after = count_slots(cluster, batch, role).astype(int).tolist()
    if slots_after < slots_before:
        effect += (
            f" This also throttles the job: at most {slots_after:,} such tasks run at once "
            f"instead of {slots_before:,}, whatever the input."
        )
    elif slots_after > slots_before:
        effect += f" Up to {slots_after:,} can run at once instead of {slots_before:,}."
    return effect


def _describe_limit_effect(role: str, limit: int) -> str:
    if limit <= 0:
        return f"Removes the limit, so that as many {role} tasks run at once as the queue holds."
    return (
        f"Throttles the job to {limit:,} running {role} task(s), so that they do not compete for "
        "cores. The limit stays when the input or the cluster grows."
    )


def _describe_split_effect(changes: Settings, workload: Workload) -> str:
    batch = build_batch([workload.settings, {**workload.settings, **changes}])
    map_counts = compute_dataflow(workload, batch).map_count.sum(axis=0)
    count_before, count_after = map_counts.round().astype(int).tolist()
    if count_after == count_before:
        return f"The {count_after:,} map(s) get splits of more even size."
    counts = f"{count_after:,} map(s) instead of {count_before:,}"
    if changes.get("combine_files"):
        return f"Small files share a split: {counts}, each of which starts a JVM."
    if count_after < count_before:
        return f"Larger splits give {counts}, so fewer JVMs start and warm up."
    return f"Smaller splits give {counts}, so more cores share the work."


def _describe_evidence(parameter: Parameter, run: JobRun) -> str:
    """Return the measurements of `run` that bear on `parameter`, or "" if it has no such tasks."""
    name = parameter.name
    kind = REDUCE if parameter.role == Role.REDUCE or name in ("reduces", "slowstart") else MAP
    tasks = run.get_successful_attempts(kind)
    if not tasks:
        return ""

    def describe_total(counter: str) -> str:
        if not any(counter in task.counters for task in tasks):
            return f"{kind} {counter} not recorded"
        return f"{kind} {counter} {get_counter_values(tasks, counter).sum():,.0f}"

    mean_duration_s = fmean(task.duration_s for task in tasks)
    durations = f"{len(tasks)} {kind} task(s) of {mean_duration_s:.1f} s on average"
    if name == "master_memory_mb":
        return f"{len(run.attempts):,} task attempt(s) for the ApplicationMaster to track"
    if parameter.role == Role.AM or name == "heartbeat_ms":
        return _describe_startup(run)
    if name in SPLIT_PARAMETERS or name.startswith("uber"):
        input_bytes = get_input_bytes(run)
        return f"{durations}, for {input_bytes / MB:,.0f} MB" if input_bytes else durations
    if parameter.kind == ParameterKind.SPECULATION:
        killed_count = sum(a.kind == kind and a.state == "KILLED" for a in run.attempts)
        return f"{killed_count:,} killed {kind} attempt(s)"
    if parameter.is_memory_size:
        return f"{_describe_peak_memory(kind, tasks)}; {describe_total('GC_TIME_MILLIS')}"
    if parameter.flag or parameter.kind == ParameterKind.TASK_LIMIT or name == "reduces":
        return f"{durations}; {describe_total('CPU_MILLISECONDS')}"
    if name in ("compress", "codec", "io_buffer"):
        return describe_total("MAP_OUTPUT_MATERIALIZED_BYTES")
    if name in ("slowstart", "parallel_copies"):
        return f"{_describe_shuffle_time(tasks)}; {describe_total('REDUCE_SHUFFLE_BYTES')}"
    record_counter = "MAP_OUTPUT_RECORDS" if kind == MAP else "REDUCE_INPUT_RECORDS"
    return f"{describe_total('SPILLED_RECORDS')}; {describe_total(record_counter)}"


def _describe_startup(run: JobRun) -> str:
    first_start_ms = min(attempt.start_ms for attempt in run.attempts)
    seconds = (first_start_ms - run.submit_ms) / 1000 - run.queued_s
    event = "the ApplicationMaster's start" if run.am_start_ms else "submission"
    return f"{seconds:.1f} s from {event} to the first map"


def _describe_peak_memory(kind: str, tasks: Sequence[TaskAttempt]) -> str:
    peak_mb = get_counter_values(tasks, "PHYSICAL_MEMORY_BYTES").max() / MB
    peak = f"at most {peak_mb:,.0f} MB" if peak_mb else "not recorded"
    return f"{kind} PHYSICAL_MEMORY_BYTES {peak}"


def _describe_shuffle_time(reducers: Sequence[TaskAttempt]) -> str:
    durations_ms = [task.input_done_ms - task.start_ms for task in reducers if task.input_done_ms]
    if not durations_ms:
        return "shuffle time not recorded"
    return f"reducers waited and fetched for {fmean(durations_ms) / 1000:.1f} s"
