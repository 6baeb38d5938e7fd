"""Real runs from the corpus, and variations of them, for tests that need no cluster."""

import itertools
from dataclasses import replace
from functools import cache

from benchmarks import corpus
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from simulator.mapreduce.settings_batch import build_batch
from simulator.units import MB

_job_numbers = itertools.count(1)


@cache
def load_baseline(job):
    return next(run for run in corpus.load_corpus() if run.job == job and not run.changes)


def load_first_job(job, conf=None, **fields):
    run = load_baseline(job).jobs[0]
    return replace(run, conf={**run.conf, **(conf or {})}, **fields)


def replace_counters(run, **megabytes):
    """Return `run` with these byte counters, in MB, in every attempt. None removes one."""

    overrides = {name: None if mb is None else int(mb * MB) for name, mb in megabytes.items()}
    attempts = []
    for attempt in run.attempts:
        merged = {**attempt.counters, **overrides}
        counters = {name: value for name, value in merged.items() if value is not None}
        attempts.append(attempt._replace(counters=counters))
    return replace(run, attempts=attempts)


def load_workload(job, conf=None, **fields):
    return extract_workload([load_first_job(job, conf, **fields)])


@cache
def load_profile(job):
    return fit_profile([load_first_job(job)], load_baseline(job).cluster)


def predict_runtime_s(profile, cluster, **changes):
    return profile.predict(cluster, build_batch([changes])).runtime_s[0]


def stretch_run(run, factor, conf=None):
    """Return a new job like `run` that takes `factor` times as long."""

    def stretch_time(ms):
        return ms and round(run.submit_ms + (ms - run.submit_ms) * factor)

    def stretch_fields(record, *names):
        return {name: stretch_time(getattr(record, name)) for name in names}

    attempt_fields = ("start_ms", "finish_ms", "input_done_ms", "merge_done_ms")
    return replace(
        run,
        job_id=f"job_1_{next(_job_numbers):04}",
        conf={**run.conf, **(conf or {})},
        attempts=[
            attempt._replace(**stretch_fields(attempt, *attempt_fields)) for attempt in run.attempts
        ],
        **stretch_fields(run, "am_start_ms", "launch_ms", "finish_ms"),
    )
