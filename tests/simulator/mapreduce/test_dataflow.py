"""The expected counts come from runs of Hadoop itself."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import corpus
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from simulator.mapreduce.dataflow.counters import compute_counters
from simulator.mapreduce.dataflow.job_flow import compute_dataflow
from simulator.mapreduce.dataflow.merging import compute_rewritten_size
from simulator.mapreduce.dataflow.splits import (
    FileGroup,
    Input,
    SplitRead,
    group_files,
    infer_input,
)
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workload import Workload
from simulator.units import MB

DEFAULTS = get_effective_settings({})
GB = 1024 * MB


def count_maps(job_input, **changes):
    return job_input.compute_splits(DEFAULTS | changes)[1].sum()


@pytest.mark.parametrize(
    ("size", "changes", "old", "new"),
    [
        (0, {}, 1, 1),
        (10 * MB, {}, 2, 1),
        (140 * MB, {}, 2, 1),
        (141 * MB, {}, 2, 2),
        (GB, {}, 8, 8),
        (GB, {"split_max": 64 * MB}, 8, 16),
        (GB, {"split_max": 512 * MB}, 8, 8),
        (GB, {"split_min": 512 * MB}, 2, 2),
        (GB, {"maps_hint": 32}, 32, 8),
    ],
)
def test_split_counts(size, changes, old, new):
    counts = [
        count_maps(Input((FileGroup(size, 1),), 128 * MB, api), **changes) for api in ("old", "new")
    ]
    assert counts == [old, new]


def test_small_files_are_joined_only_by_combining():
    job_input = Input((FileGroup(MB, 8000),), 128 * MB, "new")
    assert count_maps(job_input) == count_maps(job_input, split_min=GB) == 8000
    assert count_maps(job_input, combine_files=True) == 1
    assert count_maps(job_input, combine_files=True, split_max=100 * MB) == 80


def test_combined_input_is_recombined_as_it_grows():
    job_input = Input((FileGroup(MB, 3),), 128 * MB, "combined", 256 * MB)
    counts = [
        count_maps(job_input.scale_size(f), split_max=256 * MB) for f in (0.1, 1, 10, 1024 / 3)
    ]
    assert counts == [1, 3, 3, 6]


def test_a_file_that_was_read_whole_is_never_split():
    job_input = infer_input([SplitRead(GB + 12345, 100)], 1, 128 * MB, "new", DEFAULTS)
    assert count_maps(job_input) == count_maps(job_input, split_max=64 * MB) == 1


@pytest.mark.parametrize("block", [128 * MB, 256 * MB, 64 * MB])
@pytest.mark.parametrize("files", [[2000 * MB], [900 * MB] * 3, [GB, GB], [1500 * MB, MB, MB]])
def test_files_are_inferred_from_the_maps(files, block):
    actual = Input(group_files((file, 1) for file in files), block, "new")
    reads = [
        SplitRead(int(size) + 4096 * (size == block), 100 + file // GB)
        for file in files
        for size, count in zip(
            *replace(actual, files=(FileGroup(file, 1),)).compute_splits(DEFAULTS)[:2], strict=True
        )
        for _ in range(int(count))
    ]
    inferred = infer_input(reads, len(files), 128 * MB, "new", DEFAULTS)
    for changes in ({}, {"split_min": 500 * MB}, {"split_max": 48 * MB}):
        assert count_maps(inferred, **changes) == count_maps(actual, **changes)


def simulate_counters(records, tasks=1, conf=None, combiner=(), **changes):
    workload = Workload(
        conf=conf or {},
        input=Input((FileGroup(MB, tasks),), 128 * MB, "fixed"),
        input_records=1,
        map_records=records * tasks,
        map_bytes=100 * records * tasks,
        groups=1,
        output_bytes=0,
        peaks={},
        combiner=combiner,
    )
    return compute_counters(workload, build_batch([{"sort_mb": 1, **changes}]))


@pytest.mark.parametrize(
    ("records", "percent", "factor", "spills", "spilled"),
    [
        (7232, 0.8, 10, 1, 7232),
        (7233, 0.8, 10, 2, 14466),
        (100_000, 0.8, 3, 14, 356608),
        (100_000, 0.8, 10, 14, 234912),
        (100_000, 0.8, 100, 14, 200000),
        (100_000, 0.5, 10, 23, 263840),
        (100_000, 0.99, 10, 12, 219459),
        (100_000, 1.0, 10, 12, 218649),
    ],
)
def test_map_spills(records, percent, factor, spills, spilled):
    counters = simulate_counters(records, spill_percent=percent, sort_factor=factor)
    assert (counters["MAP_SPILLS"], counters["MAP_SPILLED_RECORDS"]) == (spills, spilled)


def test_spilling_very_early_makes_no_more_spills_than_at_a_half():
    assert simulate_counters(100_000, spill_percent=0.3)["MAP_SPILLS"] == 23


@pytest.mark.parametrize(
    ("records", "spilled", "combiner_input", "combiner_output"),
    [(100_000, 20000, 114000, 15000), (10_000, 4000, 10000, 2000)],
)
def test_combiner(records, spilled, combiner_input, combiner_output):
    counters = simulate_counters(records, combiner=((1000, 1000), (100_000, 1000)))
    names = ("MAP_SPILLED_RECORDS", "COMBINE_INPUT_RECORDS", "COMBINE_OUTPUT_RECORDS")
    assert [counters[name] for name in names] == [spilled, combiner_input, combiner_output]


@pytest.mark.parametrize(("reduces", "size"), [(1, 10_200_006), (4, 10_200_024)])
def test_materialized_bytes(reduces, size):
    assert simulate_counters(100_000, reduces=reduces)["MAP_OUTPUT_MATERIALIZED_BYTES"] == size


@pytest.mark.parametrize(
    ("tasks", "heap", "changes", "spilled"),
    [
        (5, 10**7, {}, 25000),
        (5, 10**7, {"reduce_buffer": 0.2}, 15000),
        (5, 10**7, {"reduce_buffer": 1}, 0),
        (40, 10**7, {"reduce_buffer": 1}, 200000),
        (45, 10**7, {"reduce_buffer": 1}, 200000),
        (41, 10**7, {"sort_factor": 2}, 405000),
        (25, 10**6, {}, 210000),
    ],
)
def test_reduce_spills(tasks, heap, changes, spilled):
    conf = {"mapreduce.reduce.memory.totalbytes": str(heap)}
    assert simulate_counters(5000, tasks, conf, **changes)["REDUCE_SPILLED_RECORDS"] == spilled


def test_only_an_old_api_combiner_runs_in_the_reducer():
    def count_reduce_input(conf):
        conf = {"mapreduce.reduce.memory.totalbytes": str(10**7), **conf}
        return simulate_counters(5000, 40, conf, combiner=((5000, 5000),))["REDUCE_INPUT_RECORDS"]

    assert (count_reduce_input({}), count_reduce_input({"mapred.mapper.class": "Old"})) == (
        200_000,
        4,
    )


@settings(max_examples=300)
@given(st.integers(1, 300), st.integers(2, 20), st.integers(1, 100))
def test_the_closed_form_agrees_with_merging_step_by_step(
    segment_count, sort_factor, smallest_size
):
    segments = [100] * (segment_count - 1) + [smallest_size]
    written = 0
    remainder = (segment_count - 1) % (sort_factor - 1)
    pass_width = remainder + 1 if remainder else sort_factor
    while len(segments) > sort_factor:
        segments.sort()
        segments = [*segments[pass_width:], sum(segments[:pass_width])]
        written += segments[-1]
        pass_width = sort_factor
    arguments = np.array([segment_count, 100, smallest_size, sort_factor], dtype=float)
    assert compute_rewritten_size(*arguments) == written


@pytest.mark.parametrize(
    ("conf", "changes", "uber"),
    [
        ({}, {}, True),
        ({}, {"reduces": 2}, False),
        ({}, {"uber_maps": 3}, False),
        ({}, {"uber_bytes": MB}, False),
        ({}, {"map_vcores": 2}, False),
        ({"mapreduce.map.memory.mb": "2048"}, {}, False),
        ({"mapreduce.reduce.memory.mb": "2048"}, {"reduces": 0}, True),
        (
            {"mapreduce.job.heap.memory-mb.ratio": "0.8", "mapreduce.map.java.opts": "-Xmx4g"},
            {},
            True,
        ),
    ],
)
def test_uber_conditions(conf, changes, uber):
    workload = Workload(conf, Input((FileGroup(MB, 4),), 128 * MB, "new"), 1, 1, 1, 1, 1, {})
    assert compute_dataflow(workload, build_batch([{"uber": True, **changes}])).uber[0] == uber


@pytest.mark.parametrize("name", ["terasort", "join"])
def test_real_runs_are_counted_from_the_baseline(name):
    runs = [run for run in corpus.load_corpus() if run.job == name and run.cluster.hosts == 1]
    first, *others = (run.jobs[0] for run in runs)
    workload = extract_workload([first])
    assert len(others) >= 5
    for job in others:
        counters = compute_counters(workload, build_batch([get_effective_settings(job.conf)]))
        assert counters["TOTAL_LAUNCHED_MAPS"] == job.maps
        assert counters["SPILLED_RECORDS"] == pytest.approx(
            job.counters["SPILLED_RECORDS"], rel=0.01
        )
