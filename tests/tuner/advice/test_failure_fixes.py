"""Failures and unsafe settings: each gets its cause and the setting that cures it."""

from dataclasses import replace

import pytest

from simulator.errors import HistoryError
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.records import JOB_CODE, MAP, REDUCE
from simulator.hadoop.redaction import summarize_diagnostics
from tests.support.advice import advise_on, get_findings
from tests.support.real_runs import load_first_job, replace_counters
from tuner.terminal.advice import format_advice
from tuner.tuning.descriptions.findings import FindingKind

SORT_MB = "mapreduce.task.io.sort.mb"
SPILL_PERCENT = "mapreduce.map.sort.spill.percent"
MAP_MB = "mapreduce.map.memory.mb"
MAP_OPTIONS = "mapreduce.map.java.opts"
SHUFFLE_BUFFER = "mapreduce.reduce.shuffle.input.buffer.percent"
OUT_OF_HEAP = "Error: java.lang.OutOfMemoryError: Java heap space"
IN_SORT_BUFFER = f"{OUT_OF_HEAP}\n\tat org.apache.hadoop.mapred.MapTask$MapOutputBuffer.init"
IN_SHUFFLE = (
    "Error: org.apache.hadoop.mapreduce.task.reduce.Shuffle$ShuffleError: error in shuffle in "
    "fetcher#3\nCaused by: java.lang.OutOfMemoryError: Java heap space"
)
PHYSICAL_KILL = "Container is running beyond physical memory limits. Killing container."


def add_failed_attempt(run, kind, diagnostics):
    template = run.get_successful_attempts(kind)[0]
    failed = template._replace(state="FAILED", diagnostics=summarize_diagnostics(diagnostics))
    return replace(run, attempts=[failed, *run.attempts])


def build_failed_run(kind, diagnostics, conf=None, **fields):
    run = add_failed_attempt(load_first_job("terasort", conf, **fields), kind, diagnostics)
    return replace(run, state="FAILED", attempts=run.attempts[:1])


def get_error(run):
    with pytest.raises(HistoryError) as caught:
        advise_on(run)
    return caught.value


@pytest.mark.parametrize(
    ("kind", "diagnostics", "conf", "cause", "fix"),
    [
        (
            MAP,
            IN_SORT_BUFFER,
            {SORT_MB: "1024", MAP_OPTIONS: "-Xmx400m"},
            "heap",
            f"{SORT_MB} to 160",
        ),
        (MAP, OUT_OF_HEAP, {SORT_MB: "600"}, "heap", f"{SORT_MB} to 300"),
        (MAP, "Error: java.io.IOException: Invalid", {SORT_MB: "2048"}, "map", "above 2047"),
        (MAP, OUT_OF_HEAP, {}, "heap", f"{MAP_MB} to 2048 and -Xmx1639m"),
        (MAP, OUT_OF_HEAP, {MAP_MB: "4096", MAP_OPTIONS: "-Xmx400m"}, "heap", "Set -Xmx3277m"),
        (MAP, OUT_OF_HEAP, {MAP_MB: "8192"}, "heap", "at YARN's maximum"),
        (REDUCE, IN_SHUFFLE, {SHUFFLE_BUFFER: "0.9"}, "heap", f"{SHUFFLE_BUFFER} to 0.5"),
        (REDUCE, PHYSICAL_KILL, {}, "physical", "mapreduce.reduce.memory.mb to 2048"),
        (
            MAP,
            PHYSICAL_KILL,
            {MAP_MB: "2048", MAP_OPTIONS: "-Xmx6g"},
            "physical",
            f"{MAP_MB} to 8192",
        ),
        (MAP, PHYSICAL_KILL, {}, "physical", f"{MAP_MB} to 2048 and -Xmx820m"),
        (
            MAP,
            f"{PHYSICAL_KILL} Current usage: 5.1 GB of 1 GB physical memory used",
            {},
            "physical",
            f"{MAP_MB} to 7168",
        ),
        (
            MAP,
            "running beyond virtual memory limits. Current usage: 300 MB of 1 GB physical memory "
            "used; 6.3 GB of 2.1 GB virtual memory used",
            {},
            "virtual",
            f"{MAP_MB} to 4096",
        ),
        (MAP, "Error: unable to create new native thread", {}, "map", "nproc"),
        (MAP, "Error: java.lang.OutOfMemoryError: Metaspace", {}, "map", "MaxMetaspaceSize"),
        (MAP, "Error: a.LimitException: Too many counters: 121", {}, "map", "counters.max"),
        (MAP, "Error: java.io.IOException: Invalid", {SPILL_PERCENT: "90"}, "map", "to 0.9."),
        (REDUCE, "Error: a.InvalidException", {SHUFFLE_BUFFER: "1.5"}, "reduce", "to 0.7."),
        (
            MAP,
            "Error occurred during initialization of VM",
            {MAP_OPTIONS: "-Xms4g"},
            "JVM flags",
            "maximum heap of 820 MB",
        ),
        (MAP, "running beyond virtual memory limits", {}, "virtual", "vmem-pmem-ratio"),
        (MAP, "Timed out after 600 secs", {}, "timeout", "mapreduce.task.timeout to 1800000"),
        (MAP, "Container exited with exit code 137", {}, "137", f"{MAP_MB} to 2048"),
        (MAP, "No space left on device", {}, "disk", "yarn.nodemanager.local-dirs"),
        (MAP, "Unrecognized VM option", {}, "JVM flags", f"Correct {MAP_OPTIONS}"),
        (
            MAP,
            "native snappy library not available",
            {"mapreduce.map.output.compress": "true"},
            "codec",
            "mapreduce.map.output.compress to false",
        ),
    ],
)
def test_a_failed_run_gets_its_cause_and_its_fix(kind, diagnostics, conf, cause, fix):
    error = get_error(build_failed_run(kind, diagnostics, conf))
    assert "ended FAILED" in error.cause and cause in error.cause
    assert fix in error.hint


@pytest.mark.parametrize(
    "headline",
    [
        "Error: java.lang.NullPointerException",
        "Error: java.net.SocketTimeoutException: Read timed out after 60000 ms",
    ],
)
def test_a_failure_that_no_setting_cures_gets_its_first_line(headline):
    error = get_error(build_failed_run(MAP, f"{headline}\n\tat com.example.Mapper.map"))
    assert error.hint == f"Diagnostics: {headline}."


def test_a_rejected_container_is_named_with_the_limit():
    diagnostics = "MAP capability required is more than the supported max container capability"
    run = load_first_job("terasort", {MAP_MB: "20000"})
    error = get_error(replace(run, state="KILLED", attempts=[], diagnostics=diagnostics))
    assert f"{MAP_MB} to 8192" in error.hint


@pytest.mark.parametrize(("requested_mb", "max_mb"), [(8192, 4096), (20000, 16384)])
def test_the_maximum_in_a_rejection_overrides_the_recorded_one(requested_mb, max_mb):
    diagnostics = summarize_diagnostics(
        "MAP capability required is more than the supported max container capability in the "
        f"cluster. Killing the Job. mapResourceRequest: <memory:{requested_mb}, vCores:1> "
        f"maxContainerCapability:<memory:{max_mb}, vCores:4>"
    )
    run = load_first_job("terasort", {MAP_MB: str(requested_mb)})
    error = get_error(replace(run, state="KILLED", attempts=[], diagnostics=diagnostics))
    assert f"{MAP_MB} to {max_mb}" in error.hint


def test_without_a_configuration_a_fix_names_keys_but_no_values():
    error = get_error(replace(build_failed_run(REDUCE, PHYSICAL_KILL), conf={}))
    assert error.hint == "Raise mapreduce.reduce.memory.mb."


def test_a_fix_says_when_job_code_sets_its_key():
    run = build_failed_run(MAP, IN_SORT_BUFFER, pinned={SORT_MB: JOB_CODE})
    assert f"{SORT_MB} is fixed (job code)" in get_error(run).hint


def test_retries_get_a_fix_on_top_of_the_recommended_settings():
    run = load_first_job("terasort", {SHUFFLE_BUFFER: "0.9"})
    advice = advise_on(add_failed_attempt(run, REDUCE, IN_SHUFFLE))
    (finding,) = get_findings(advice, FindingKind.RETRIES)
    assert float(finding.settings[SHUFFLE_BUFFER]) <= 0.5
    assert f"-D {SHUFFLE_BUFFER}={finding.settings[SHUFFLE_BUFFER]}" in format_advice(advice)


def test_a_newer_failed_run_is_reported_with_its_fix():
    succeeded = load_first_job("terasort")
    failed = build_failed_run(
        MAP, PHYSICAL_KILL, job_id="job_1_2", submit_ms=succeeded.submit_ms + 1
    )
    (finding,) = advise_on(succeeded, failed).findings
    assert "1 of 2 runs" in finding.text and "newest" in finding.text
    assert finding.settings[MAP_MB] == "2048"


def test_a_restarted_application_master_is_a_finding():
    advice = advise_on(load_first_job("terasort", am_attempt_count=2))
    assert [finding.kind for finding in advice.findings] == [FindingKind.AM_RESTART]
    assert "yarn.app.mapreduce.am.resource.mb" not in advice.settings


def test_an_unexplained_kill_is_a_finding():
    run = add_failed_attempt(load_first_job("terasort"), REDUCE, "Exit code is 137")
    (finding,) = advise_on(run).findings
    assert finding.kind == FindingKind.UNEXPLAINED_KILL
    assert "mapreduce.reduce.memory.mb" in finding.text


@pytest.mark.parametrize(("committed_heap_mb", "fixed_name"), [(500, "heap"), (3800, "memory")])
def test_a_heap_larger_than_its_container_is_a_finding_and_a_risk(committed_heap_mb, fixed_name):
    conf = {MAP_MB: "4096", MAP_OPTIONS: "-server -Xmx6g"}
    run = load_first_job("terasort", conf, pinned=dict.fromkeys(conf, JOB_CODE))
    advice = advise_on(replace_counters(run, COMMITTED_HEAP_BYTES=committed_heap_mb))
    (finding,) = get_findings(advice, FindingKind.UNSAFE_SETTING)
    assert advice.failure_risk > 0
    assert "is fine" not in format_advice(advice) and "are fine" not in format_advice(advice)

    before = get_effective_settings(run.conf)
    after = get_effective_settings({**run.conf, **finding.settings})
    assert [name for name in after if after[name] != before[name]] == [f"map_{fixed_name}_mb"]
    assert committed_heap_mb < after["map_heap_mb"] <= 0.81 * after["map_memory_mb"]


def test_a_task_that_the_history_lacks_is_not_called_a_failure():
    run = load_first_job("terasort")
    error = get_error(replace(run, attempts=run.attempts[1:]))
    assert "lacks a valid record" in error.cause and not error.hint
