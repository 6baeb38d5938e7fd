"""The settings that `advise` recommends for one job."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.simulated_runs import simulate_run
from simulator.errors import HistoryError
from simulator.hadoop.cluster import Cluster, NodeClass
from simulator.hadoop.mapreduce.records import COMMAND_LINE, JOB_CODE
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.workloads.builtin import CLUSTER
from simulator.mapreduce.workloads.synthetic import draw_command
from tests.support.advice import advise_on, get_findings
from tests.support.real_runs import load_first_job, replace_counters
from tuner.engines.mapreduce.search import create_search_strategy
from tuner.engines.mapreduce.simulation import simulate_job
from tuner.terminal.advice import format_advice
from tuner.tuning.descriptions.findings import FindingKind

SORT_MB = "mapreduce.task.io.sort.mb"
MAP_MEMORY_MB = "mapreduce.map.memory.mb"


def test_each_setting_has_a_gain_and_evidence():
    advice = advise_on(load_first_job("wordcount"), strategy=create_search_strategy())
    assert advice.predicted_runtime_s < 0.8 * advice.baseline_runtime_s
    assert not any("split" in key for key in advice.settings)
    assert all(reason.predicted_gain_s >= 0 and reason.evidence for reason in advice.reasons)
    explained_keys = {change.key for reason in advice.reasons for change in reason.changes}
    assert explained_keys == advice.settings.keys()


def test_json_keeps_the_released_keys():
    released_keys = """job_id name user queue runs settings baseline baseline_runtime_s
        predicted_runtime_s baseline_memory_gb_s predicted_memory_gb_s saving_s saving_gb_s findings
        deadline_s missing predicted_range_s predicted_phases_s failure_risk reasons allow_gains_s
        allow_gains_gb_s left_alone"""
    record = advise_on(load_first_job("wordcount")).to_json()
    assert record.keys() == {*released_keys.split(), "needs_allow", "bottlenecks"}


def test_the_gain_of_a_permission_is_what_granting_it_gives():
    advice = advise_on(load_first_job("wordcount"))
    with_splits = advise_on(load_first_job("wordcount"), allow={"splits"})
    expected_gain_s = advice.predicted_runtime_s - with_splits.predicted_runtime_s
    gain = advice.permission_gains["splits"]
    assert expected_gain_s > 1
    assert gain.gain_s == pytest.approx(expected_gain_s, rel=0.1)
    assert gain.settings and gain.settings.items() <= with_splits.settings.items()


def test_small_files_gain_from_combining_and_not_from_a_split_size():
    gains = advise_on(load_first_job("small-files")).permission_gains
    assert gains["combine"].gain_s > 0
    assert "splits" not in gains or gains["splits"].gain_s == 0


def test_settings_that_change_how_often_a_combiner_runs_are_marked():
    advice = advise_on(load_first_job("wordcount"))
    assert advice.to_json()["needs_allow"][SORT_MB] == "spills"
    assert advice.required_permissions.keys() < advice.settings.keys()
    assert "Needs --allow spills" in format_advice(advice)

    permitted = advise_on(load_first_job("wordcount"), allow={"spills"})
    assert (permitted.settings, permitted.required_permissions) == (advice.settings, {})


def test_nothing_is_marked_for_a_job_without_a_combiner():
    advice = advise_on(load_first_job("terasort"))
    assert SORT_MB in advice.settings
    assert advice.required_permissions == {}
    assert "--allow spills" not in format_advice(advice)


def test_advice_does_not_slow_the_job_at_three_times_its_input():
    # Here, smaller splits with C1 only are fastest today, and 14% slower at that size.
    (profile, *_), cluster = draw_command(np.random.default_rng(71))
    run = simulate_run(profile, cluster, {})
    advice = advise_on(run, allow={"splits", "reducers", "combine"})
    origin = infer_cluster([run])
    fitted = fit_profile([run], origin)
    baseline, advised = (
        simulate_job(fitted, origin, origin, settings, input_factor=3).performance
        for settings in ({}, advice.settings)
    )
    assert advised.runtime_s <= 1.05 * baseline.runtime_s


def test_memory_is_not_reduced_after_a_memory_kill():
    run = load_first_job("terasort", {MAP_MEMORY_MB: "4096"})
    killed = run.attempts[0]._replace(state="FAILED", diagnostics="beyond physical memory limits")
    assert int(advise_on(run).settings[MAP_MEMORY_MB]) < 4096
    advice = advise_on(replace(run, attempts=[killed, *run.attempts]))
    assert int(advice.settings.get(MAP_MEMORY_MB, 4096)) >= 4096


def test_a_job_that_waits_in_its_own_code_is_told_that_its_settings_are_fine():
    conf = {
        "mapreduce.job.reduce.slowstart.completedmaps": "1",
        "mapreduce.map.speculative": "false",
    }
    run = load_first_job("wordcount", conf)
    delay_ms = 3_000_000
    maps = [
        task._replace(
            finish_ms=task.finish_ms + delay_ms, input_done_ms=task.input_done_ms + delay_ms
        )
        for task in run.get_successful_attempts("map")
    ]
    maps_done_ms = max(task.finish_ms for task in maps)
    reducer = run.get_successful_attempts("reduce")[0]._replace(
        start_ms=maps_done_ms + 2000,
        input_done_ms=maps_done_ms + 3500,
        merge_done_ms=maps_done_ms + 3700,
        finish_ms=maps_done_ms + 4500,
    )
    advice = advise_on(replace(run, attempts=[*maps, reducer], finish_ms=maps_done_ms + 4600))
    assert advice.settings == {}
    assert get_findings(advice, FindingKind.SLOW_USER_CODE)
    assert "settings are fine" in format_advice(advice)


def test_a_job_without_a_configuration_gets_no_settings_and_is_not_called_fine():
    advice = advise_on(replace(load_first_job("terasort"), conf={}))
    text = format_advice(advice)
    assert advice.settings == {}
    assert "_conf.xml is missing" in text and "fine" not in text


def test_each_objective_keeps_its_limit():
    run = load_first_job("terasort")
    fastest = advise_on(run)
    cheapest = advise_on(run, kind="cost")
    loose_deadline = advise_on(run, kind="deadline", deadline_s=3 * run.runtime_s)
    missed_deadline = advise_on(run, kind="deadline", deadline_s=5)
    assert fastest.predicted_runtime_s < cheapest.predicted_runtime_s <= run.runtime_s
    assert loose_deadline.predicted_runtime_s <= 3 * run.runtime_s
    for advice in (loose_deadline, cheapest):
        assert advice.predicted_memory_gb_s < fastest.predicted_memory_gb_s
    assert missed_deadline.predicted_runtime_s == pytest.approx(
        fastest.predicted_runtime_s, rel=0.08
    )
    assert "meet the deadline" in format_advice(missed_deadline)
    assert "deadline" not in format_advice(loose_deadline)


@pytest.mark.parametrize(("source", "is_recommended"), [(COMMAND_LINE, True), (JOB_CODE, False)])
def test_keys_from_the_command_line_can_change_and_keys_from_code_cannot(source, is_recommended):
    advice = advise_on(load_first_job("wordcount", pinned={SORT_MB: source}))
    assert (SORT_MB in advice.settings) == is_recommended


def test_a_run_that_exceeded_its_recorded_limits_proves_them_out_of_date():
    conf = {"mapreduce.reduce.memory.mb": "10240", "mapreduce.map.cpu.vcores": "6"}
    assert advise_on(load_first_job("terasort", conf)).settings


def test_advice_for_another_cluster_starts_from_a_simulated_baseline():
    run = load_first_job("terasort")
    advice = advise_on(run, cluster=CLUSTER)
    assert advice.to_json()["baseline"] == "simulated"
    assert advice.baseline_runtime_s < 0.8 * run.runtime_s


def test_a_cluster_that_cannot_run_the_job_is_an_error():
    with pytest.raises(HistoryError, match="cannot run on this cluster"):
        advise_on(load_first_job("terasort"), cluster=Cluster((NodeClass(3, 1285),)))


def test_a_container_that_cannot_shrink_without_a_true_peak_is_named():
    run = load_first_job("wordcount", {MAP_MEMORY_MB: "4096"})
    assert "true memory peak" not in format_advice(advise_on(run))
    advice = advise_on(replace_counters(run, MAP_PHYSICAL_MEMORY_BYTES_MAX=None))
    assert [keys for reason, keys in advice.locked_keys.items() if "peak" in reason] == [
        [MAP_MEMORY_MB]
    ]


def test_a_gain_that_rounds_to_zero_has_no_sign():
    advice = advise_on(load_first_job("wordcount"))
    reasons = [replace(advice.reasons[0], predicted_gain_s=-0.01)]
    assert "-0.0" not in format_advice(replace(advice, reasons=reasons))


def test_a_job_that_ran_with_a_sort_factor_of_one_is_modelled():
    advice = advise_on(load_first_job("wordcount", {"mapreduce.task.io.sort.factor": "1"}))
    assert advice.settings and advice.predicted_runtime_s < advice.baseline_runtime_s
