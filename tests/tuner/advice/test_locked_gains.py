"""What `advise` says about settings that a job's code or front end fixes."""

from dataclasses import replace

import pytest

from benchmarks.simulated_runs import simulate_run
from simulator.hadoop.mapreduce.records import FINAL, JOB_CODE
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from tests.support.advice import advise_on, get_findings
from tests.support.real_runs import load_first_job
from tuner.engines.mapreduce.simulation import simulate_job
from tuner.terminal.advice import format_advice
from tuner.tuning.descriptions.findings import FindingKind

REDUCES = "mapreduce.job.reduces"


def build_one_reducer_run(pinned, conf=None):
    """Return a sort of 5 GB into one reducer."""
    profile = build_builtin_profile("terasort").scale_input(5 * 2**30)
    return replace(simulate_run(profile, CLUSTER, conf or {}), pinned=pinned)


@pytest.mark.parametrize(
    ("mapper", "hint"),
    [
        ("com.example.Mapper", "setNumReduceTasks"),
        ("org.apache.hadoop.hive.ql.exec.mr.ExecMapper", "bytes.per.reducer"),
        ("org.apache.pig.backend.PigMapReduce$Map", "PARALLEL"),
    ],
)
def test_a_fixed_reducer_count_comes_first_if_it_is_the_largest_gain(mapper, hint):
    run = build_one_reducer_run({REDUCES: JOB_CODE}, {"mapreduce.job.map.class": mapper})
    advice = advise_on(run)
    finding = advice.findings[0]
    assert finding.kind == FindingKind.LOCKED_SETTING and hint in finding.text
    assert int(finding.settings[REDUCES]) > 1
    assert REDUCES not in advice.settings
    assert finding.predicted_gain_s > 0.3 * advice.baseline_runtime_s
    text = format_advice(advice)
    assert text.index(REDUCES) < text.index("As it is")


def test_the_gain_is_what_simulate_predicts():
    run = build_one_reducer_run({REDUCES: JOB_CODE})
    advice = advise_on(run)
    finding = advice.findings[0]
    cluster = infer_cluster([run])
    profile = fit_profile([run], cluster)
    simulation = simulate_job(profile, cluster, cluster, {**advice.settings, **finding.settings})
    expected_s = advice.predicted_runtime_s - finding.predicted_gain_s
    assert simulation.performance.runtime_s == pytest.approx(expected_s, rel=0.05)


def test_a_reducer_count_that_only_needs_a_permission_is_named_with_it():
    advice = advise_on(build_one_reducer_run({}))
    assert not get_findings(advice, FindingKind.LOCKED_SETTING)
    assert f"{REDUCES}={advice.permission_gains['reducers'].settings[REDUCES]}" in format_advice(
        advice
    )


@pytest.mark.parametrize(("source", "wording"), [(JOB_CODE, "job code"), (FINAL, "final")])
def test_any_fixed_setting_with_a_gain_is_named(source, wording):
    key = "mapreduce.job.inputformat.class"
    advice = advise_on(load_first_job("small-files", pinned={key: source}))
    (finding,) = get_findings(advice, FindingKind.LOCKED_SETTING)
    assert "CombineTextInputFormat" in finding.settings[key] and wording in finding.text


def test_a_fixed_setting_without_a_gain_is_no_finding():
    advice = advise_on(load_first_job("small-files", pinned={REDUCES: JOB_CODE}))
    assert not get_findings(advice, FindingKind.LOCKED_SETTING)
