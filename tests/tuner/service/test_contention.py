from benchmarks.corpus import load_corpus
from tests.support.real_runs import load_baseline, stretch_run
from tests.support.trials import build_trial
from tuner.service.decision.contention import find_contended_runs


def test_real_settings_on_a_quiet_machine_seldom_pass_for_contention():
    is_flagged = []
    for run in load_corpus():
        if run.changes and run.succeeded and run.chosen_by == "tune":
            baseline = build_trial(load_baseline(run.job).jobs)
            tuned = build_trial(run.jobs, changes=run.changes)
            is_flagged.append(bool(find_contended_runs([baseline, tuned], run.cluster)))
    assert len(is_flagged) > 15
    assert sum(is_flagged) <= len(is_flagged) / 10


def test_the_same_cpu_over_twice_the_time_is_contention_unless_it_repeats():
    real = load_baseline("wordcount")
    baseline = build_trial(real.jobs)
    slow = [build_trial([stretch_run(real.jobs[0], 2)], changes={"sort_mb": 16}) for _ in range(2)]
    assert find_contended_runs([baseline, slow[0]], real.cluster) == {slow[0].id}
    assert find_contended_runs([baseline, *slow], real.cluster) == set()
