from dataclasses import replace

from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce.peak_memory import get_peak_memory
from tests.support.real_runs import load_first_job, replace_counters

STREAMING = {"mapred.mapper.class": "org.apache.hadoop.streaming.PipeMapper"}


def build_run(duration_s=60, conf=None, peak_mb=3000):
    run = replace_counters(
        load_first_job("terasort", conf),
        COMMITTED_HEAP_BYTES=200,
        PHYSICAL_MEMORY_BYTES=300,
        MAP_PHYSICAL_MEMORY_BYTES_MAX=peak_mb,
    )
    attempts = [
        attempt._replace(finish_ms=attempt.start_ms + duration_s * 1000) for attempt in run.attempts
    ]
    return replace(run, attempts=attempts)


def test_the_peak_is_the_highest_sample_and_not_the_last():
    peak = get_peak_memory(build_run(conf=STREAMING), Role.MAP)
    assert (peak.heap_mb, peak.physical_mb) == (200, 3000)


def test_hadoop_2_and_the_application_master_have_no_peak():
    assert get_peak_memory(build_run(peak_mb=None), Role.MAP) is None
    assert get_peak_memory(build_run(), Role.AM) is None


def test_a_script_that_ends_between_two_samples_has_no_peak():
    assert get_peak_memory(build_run(duration_s=5), Role.MAP)
    assert get_peak_memory(build_run(duration_s=5, conf=STREAMING), Role.MAP) is None


def test_a_role_that_was_killed_has_no_peak():
    run = build_run()
    killed = run.get_successful_attempts(Role.MAP)[0]._replace(
        state="FAILED", diagnostics="Container exited with a non-zero exit code 137"
    )
    run = replace(run, attempts=[killed, *run.attempts])
    assert get_peak_memory(run, Role.MAP) is None
    assert get_peak_memory(run, Role.REDUCE)
