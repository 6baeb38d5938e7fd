"""What the daemon publishes for a job that `run` launches, day after day."""

import shutil
from dataclasses import replace

import pytest

from simulator.hadoop.cluster import NodeClass
from simulator.hadoop.mapreduce import front_ends, keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import JOB_CODE
from simulator.units import DAY_MS, MB
from tests.support.cli import invoke_mrtune
from tests.support.history_files import write_job
from tests.support.simulated_service import HEAP_ERROR
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.service.decision import dispatcher
from tuner.store import queries
from tuner.store.job_detail import load_job_detail
from tuner.store.job_repository import Decision
from tuner.store.records import JobSource

UNTUNED = ["baseline", "baseline"]
SPILLS = ("spills",)
MINUTE_MS = 60_000


class SpaceRecorder(CoordinateDescent):
    def find_candidates(self, evaluator, observed=()):
        self.space = evaluator.space
        return super().find_candidates(evaluator, observed)


def scale_cluster(service, factor):
    (nodes,) = service.cluster.nodes
    service.cluster = replace(service.cluster, nodes=(replace(nodes, count=factor),), hosts=factor)


def check_cluster_twice(service):
    """A change counts once two checks agree on it."""
    service.worker.check_cluster()
    service.worker.check_cluster()
    service.run_daemon()


def test_a_job_gets_faster_and_converges_whatever_its_input(service):
    sizes = (1, 1.2, 0.8, 1.1, 0.9, 1.25, 1, 0.85, 1.15, 1)
    proposals = [service.run_job(size=size, allow=SPILLS) for size in sizes]
    assert [proposal.purpose for proposal in proposals[:4]] == [*UNTUNED, "trial", "confirmation"]
    job = service.job
    assert (job.status, proposals[-1].purpose, job.run_count) == ("tuned", "best", 10)
    assert job.best_runtime_s < 0.85 * job.baseline_runtime_s
    assert job.saved_s > 40
    assert not any(name.startswith("split") for proposal in proposals for name in proposal.changes)


def test_a_combiner_runs_as_often_as_before_unless_its_owner_allows_spills(service):
    proposals = service.run_until_converged()
    assert any(proposal.changes for proposal in proposals)
    changed_names = {name for proposal in proposals for name in proposal.changes}
    assert not changed_names & {"sort_mb", "spill_percent", "combine_spills"}


@pytest.mark.parametrize("options", [{"queued_s": 600}, {"size": 2}, {"starved_s": 60}])
def test_a_queue_a_larger_input_or_contention_is_not_blamed_on_the_trial(service, options):
    is_contended = "starved_s" in options
    service.collect_purposes(2)
    trial = service.run_job(**options)
    assert service.notes[-1] == ("busy cluster" if is_contended else "")
    following = service.run_job()
    assert following.purpose == ("trial" if is_contended else "confirmation")
    assert following.changes == trial.changes


def test_a_contended_baseline_makes_no_gain(service):
    service.run_job()
    service.run_job(starved_s=60)
    assert service.collect_purposes(2) == ["baseline", "trial"]


def test_slow_trials_are_not_repeated_and_end_the_search(service):
    proposals = service.run_until_converged(tuned_slowdown=2)
    assert [proposal.purpose for proposal in proposals[:4]] == [*UNTUNED, "trial", "baseline"]
    tried = [proposal.changes for proposal in proposals if proposal.changes]
    assert len(tried) <= 2
    assert tried[0] not in tried[1:]
    assert (service.job.status, service.job.settings) == ("no gain", {})
    assert service.job.saved_s < 0


@pytest.mark.parametrize("idle_days", [0, 400])
@pytest.mark.slow
def test_a_caused_failure_is_not_repeated_after_new_code_or_keep_days(service, idle_days):
    service.collect_purposes(2, allow=SPILLS)
    failed = service.run_job(failure=HEAP_ERROR, allow=SPILLS)
    service.run_job(allow=SPILLS)
    service.clock.advance(idle_days * DAY_MS)
    service.worker.run_maintenance()
    assert len(queries.list_jobs()) == (0 if idle_days else 1)
    later = service.run_until_converged(code="new", allow=SPILLS)
    assert any(proposal.changes for proposal in later)
    assert all(proposal.changes.get("sort_mb") != failed.changes["sort_mb"] for proposal in later)


def test_a_trial_that_left_no_history_is_reported_by_the_next_launch(service):
    service.collect_purposes(2)
    lost = service.launch()
    service.finish(lost, [], succeeded=False)
    later = service.run_until_converged()
    assert later[0].purpose == "baseline"
    assert "failed, with no history" in service.notes
    assert all(proposal.changes != lost.proposal.changes for proposal in later)
    assert service.job.run_count == 3 + len(later)


@pytest.mark.slow
def test_the_best_survives_one_unexplained_failure_but_not_a_series(service):
    service.run_until_converged()
    for _ in range(2):
        stamp = service.launch()
        assert stamp.proposal.purpose == "best"
        service.finish(stamp, [], succeeded=False)
        assert service.run_job().purpose == "baseline"
    assert not service.job.settings
    assert all(later.changes != stamp.proposal.changes for later in service.run_until_converged())


def test_a_job_that_only_fails_keeps_its_settings_and_says_why(service):
    assert service.collect_purposes(3, failure=HEAP_ERROR) == ["baseline"] * 3
    job = service.job
    assert (job.status, job.needs_attention) == ("failing", True)
    assert "heap" in job.reason


@pytest.mark.slow
def test_drift_new_code_and_new_stages_start_the_learning_again(service):
    service.start_daemon(allow=["spills"])
    service.run_until_converged()
    assert service.collect_purposes(3, starved_s=60) == ["best"] * 3
    assert service.collect_purposes(2, slowdown=1.9) == ["best"] * 2
    assert "slower" in service.job.reason
    assert service.collect_purposes(3, slowdown=1.9) == [*UNTUNED, "trial"]
    assert service.collect_purposes(3, code="new") == [*UNTUNED, "trial"]
    service.run_job(code="new", stage_count=2)
    assert "stages changed" in service.job.reason
    assert service.collect_purposes(2, code="new", stage_count=2) == UNTUNED
    assert service.run_job(code="new", stage_count=2).changes
    service.collect_purposes(3, code="new")
    assert "stages changed" in service.job.reason


@pytest.mark.slow
def test_a_grown_input_starts_the_learning_again(service):
    service.run_until_converged()
    assert "baseline" in service.collect_purposes(7, size=1.8)


@pytest.mark.slow
def test_another_scheduler_withdraws_the_settings_before_the_next_run(service):
    service.run_until_converged()
    scheduler = replace(service.cluster.scheduler, minimum_mb=2048)
    service.cluster = replace(service.cluster, scheduler=scheduler)
    check_cluster_twice(service)
    assert service.run_job().purpose == "baseline"
    assert "cluster changed" in service.job.reason


@pytest.mark.slow
def test_ten_times_the_nodes_withdraw_the_settings_until_they_are_back(service):
    scale_cluster(service, 2)
    service.start_daemon(allow=["spills", "heartbeat"])
    best = service.run_until_converged()[-1].changes
    settings = service.job.settings
    scale_cluster(service, 20)
    check_cluster_twice(service)
    assert (service.job.status, service.job.settings) == ("learning", {})
    assert not service.launch().proposal.changes
    scale_cluster(service, 2)
    check_cluster_twice(service)
    assert (service.job.status, service.job.settings) == ("tuned", settings)
    assert best


@pytest.mark.slow
def test_one_node_of_another_size_changes_nothing(service):
    scale_cluster(service, 8)
    service.start_daemon(allow=["spills", "heartbeat"])
    service.run_until_converged()
    job, files = service.job, service.read_published_files()
    assert job.status == "tuned"
    usual_nodes = service.cluster.nodes
    for nodes in ((*usual_nodes, NodeClass(1, 16384, 4)), usual_nodes):
        service.cluster = replace(service.cluster, nodes=nodes)
        check_cluster_twice(service)
        assert (service.job, service.read_published_files()) == (job, files)


def test_changed_site_files_show_in_the_status_before_the_next_run(service):
    service.run_until_converged()
    service.write_site_values({"mapreduce.task.io.sort.factor": "64"})
    check_cluster_twice(service)
    assert (service.job.status, service.job.settings) == ("learning", {})
    assert "site files changed" in service.job.reason
    service.start_daemon(allow=["splits"])  # no other decision may bring the old status back
    assert service.job.status == "learning"


def test_a_run_in_progress_changes_no_status_file_or_metric(service):
    service.run_job(stage_count=2)
    statuses = []
    for _ in range(9):
        stamp = service.launch()
        before = (service.job, service.read_published_files(), load_job_detail(service.job).runs)
        service.add_history(stamp, service.simulate_launch(stamp))
        service.run_daemon()
        service.clock.advance(10 * MINUTE_MS)  # YARN knows of no application between two stages
        service.start_daemon()
        assert before == (
            service.job,
            service.read_published_files(),
            load_job_detail(service.job).runs,
        )
        service.finish(stamp, [service.simulate_launch(stamp)])
        statuses.append(service.job.status)
    assert statuses[-2:] == ["tuned", "tuned"]
    job, detail = service.job, load_job_detail(service.job)
    assert (job.run_count, len(queries.list_jobs()), len(detail.stages)) == (10, 1, 2)
    stage_s = service.simulate_run({}).runtime_s
    assert job.baseline_runtime_s == pytest.approx(2 * stage_s, rel=0.02)
    assert all(stage.tuned_runtime_s < stage.baseline_runtime_s for stage in detail.stages)


def test_a_run_that_ends_early_counts_once_it_is_overdue_and_keeps_the_settings(service):
    run_count = len(service.run_until_converged(stage_count=2))
    service.run_job(stage_count=1)
    service.clock.advance(DAY_MS // 2)
    service.worker.run_maintenance()
    service.run_daemon()
    assert (service.job.status, service.job.run_count) == ("tuned", run_count + 1)


def test_no_trial_is_published_while_yarn_knows_a_further_stage(service):
    service.run_job()
    stamp = service.launch()
    service.tagged_ids[stamp.tag].add("job_still_running")
    service.finish(stamp, [service.simulate_run({})])
    assert service.launch().proposal.purpose == "baseline"


def test_two_launches_at_once_are_told_apart(service):
    service.collect_purposes(2)
    first = service.launch()
    first_run = service.simulate_launch(first)
    assert service.run_job(delay_ms=1000).purpose == "baseline"
    assert service.launch(delay_ms=0).proposal.purpose == "baseline"  # the trial is still in use
    service.finish(first, [first_run])
    runs = {run.purpose: run for run in load_job_detail(service.job).runs[2:]}
    assert runs["trial"].runtime_s < runs["baseline"].runtime_s


def test_settings_that_do_not_arrive_earn_nothing(service):
    service.collect_purposes(2)
    service.finish(service.launch(), [service.simulate_run({}, slowdown=0.5)])
    job = service.job
    assert (job.status, job.saved_s, service.notes[-1]) == ("not applied", 0, "not applied")


@pytest.mark.slow
def test_a_tuned_job_that_outgrows_the_daemon_loses_its_settings(service):
    run_count = len(service.run_until_converged())
    stamp = service.launch()
    service.finish(stamp, [replace(service.simulate_launch(stamp), maps=25_000)])
    (job,) = queries.list_jobs()
    assert (job.status, job.settings, job.run_count) == ("set aside", {}, run_count + 1)
    assert "25,001 tasks" in job.reason
    assert service.collect_purposes(2) == UNTUNED  # the large input may come again
    service.run_job(delay_ms=36 * DAY_MS)
    assert service.job.status == "tuned"


def test_no_stage_gets_settings_while_another_is_too_large_to_check(service):
    for _ in range(5):
        stamp = service.launch()
        assert not stamp.proposal.changes
        small = service.simulate_launch(stamp)
        service.finish(stamp, [small, replace(small, maps=25_000)])
    assert (service.job.status, service.job.run_count) == ("set aside", 5)


@pytest.mark.parametrize("has_readable_conf", [True, False])
@pytest.mark.slow
def test_a_corrupt_history_withdraws_the_settings_until_a_run_is_read(service, has_readable_conf):
    service.run_until_converged()
    stamp = service.launch()
    run = service.add_history(stamp, service.simulate_launch(stamp))
    service.corrupt_ids.add(run.job_id)
    if not has_readable_conf:
        service.unreadable_conf_ids.add(run.job_id)
    for _ in range(3):
        service.run_daemon()
        service.clock.advance(MINUTE_MS)
    job = queries.find_job("job")
    assert (job.status, job.settings, job.needs_attention) == ("set aside", {}, True)
    assert "truncated" in job.reason
    assert service.collect_purposes(2) == ["baseline", "best"]


def test_another_users_stamp_steers_nothing(service):
    for _ in range(3):
        service.finish(service.launch(), [replace(service.simulate_run({}), user="eve")])
    assert (service.job.user, service.job.source) == ("eve", "history")
    assert "HADOOP_USER_NAME=eve" in service.job.reason
    assert not service.read_published_files()


@pytest.mark.parametrize(
    ("allow", "peak_days_ago", "shrinks"),
    [
        ((), None, False),
        (("shrink",), None, True),
        (("shrink",), 33, False),
        (("shrink",), 37, True),
    ],
)
def test_memory_shrinks_only_if_allowed_and_above_the_months_peak(
    service, allow, peak_days_ago, shrinks
):
    service.search_strategy = SpaceRecorder()
    large_container = {"mapreduce.map.memory.mb": "3072"}
    if peak_days_ago:
        stamp = service.launch(allow=allow, code="old")
        run = service.simulate_run(large_container)
        counters = {**run.attempts[0].counters, "MAP_PHYSICAL_MEMORY_BYTES_MAX": 2500 * MB}
        attempts = [run.attempts[0]._replace(counters=counters), *run.attempts[1:]]
        service.finish(stamp, [replace(run, attempts=attempts)])
        service.clock.advance((peak_days_ago - 2) * DAY_MS)
    for _ in range(2):
        service.finish(service.launch(allow=allow), [service.simulate_run(large_container)])
    space = service.search_strategy.space
    values = [changes for dimension in space.dimensions.values() for changes in dimension]
    assert any(changes.get("map_memory_mb", 3072) < 3072 for changes in values) == shrinks
    assert not any("master_memory_mb" in changes for changes in values)


def test_the_operator_narrows_ranges_and_caps_the_trials(service):
    service.start_daemon(max_trials=1, allow=["spills"], ranges={"io.sort.mb": (90, 110)})
    for name in "abab":
        service.run_job(name=name, delay_ms=DAY_MS // 10)
    assert [queries.find_job(name).status for name in "ab"] == ["learning", "waiting"]
    trial = service.run_job(name="a", tuned_slowdown=2, delay_ms=DAY_MS // 10)
    assert trial.changes
    assert "sort_mb" not in trial.changes
    service.run_daemon()
    assert queries.find_job("b").status == "learning"


def test_a_paused_job_frees_its_trial_slot_and_waits_for_one_when_resumed(service):
    service.start_daemon(max_trials=1)
    for name in "abab":
        service.run_job(name=name, delay_ms=DAY_MS // 10)
    invoke_mrtune("pause", "a")
    service.run_daemon()
    assert queries.find_job("b").status == "learning"
    invoke_mrtune("resume", "a")
    service.run_daemon()
    assert [queries.find_job(name).status for name in "ab"] == ["waiting", "learning"]
    assert [service.launch(name, delay_ms=0).proposal.purpose for name in "ab"] == [
        "baseline",
        "trial",
    ]


@pytest.mark.parametrize("config", [{"exclude_users": "ann"}, {"exclude_queues": ["root.default"]}])
def test_an_excluded_job_runs_unchanged(service, config):
    service.collect_purposes(2)
    service.start_daemon(**config)
    assert service.collect_purposes(2) == UNTUNED
    assert service.job.status == "excluded"


@pytest.mark.slow
def test_settings_that_a_new_policy_forbids_are_withdrawn_and_others_are_found(service):
    service.start_daemon(allow=["spills"])
    service.run_until_converged()
    assert "mapreduce.task.io.sort.mb" in service.job.settings
    service.start_daemon(allow=[])
    proposals = service.run_until_converged()
    assert not any("sort_mb" in proposal.changes for proposal in proposals)
    assert service.job.status == "tuned"


@pytest.mark.parametrize(("user", "source"), [("ann", "history"), ("ann via hive", "run")])
def test_hives_word_for_a_user_steers_only_their_beeline_commands(service, user, source):
    run = service.simulate_run({})
    run = replace(run, user="hive", conf={**run.conf, front_ends.END_USER: "ann"})
    service.finish(service.launch()._replace(user=user), [run])
    assert service.job.source == source


def test_a_servers_jvm_options_are_locked(service):
    service.start_daemon(allow=["spills"])
    for _ in range(2):
        stamp = service.launch(allow=("shrink",))
        run = replace(service.simulate_run({}), pinned={keys.LAUNCH_METADATA: JOB_CODE})
        service.finish(stamp, [run])
    changes = service.launch(allow=("shrink",)).proposal.changes
    assert changes
    assert not any(PARAMETERS[name].flag for name in changes)


@pytest.mark.parametrize(
    ("stage_count", "map_count", "cause"), [(51, 1, "50 jobs"), (2, 15_000, "tasks")]
)
def test_a_huge_command_gets_no_settings(service, stage_count, map_count, cause):
    stamp = service.launch()
    service.finish(stamp, [replace(service.simulate_run({}), maps=map_count)] * stage_count)
    assert service.job.status == "set aside"
    assert cause in service.job.reason


def test_a_decision_that_cannot_be_stored_holds_up_no_other(service, monkeypatch):
    def corrupt_state(job, context):
        job.state.memory_floors = {"map_heap_mb": object()}
        return Decision(job.state)

    monkeypatch.setattr(dispatcher, "decide_managed_job", corrupt_state)
    service.run_job()
    assert service.job.status == "set aside"
    assert not service.worker.jobs.find_pending_job(JobSource.RUN)


def test_a_queue_without_nodes_holds_up_no_other_job(service):
    service.run_until_converged()
    for _ in range(2):
        stamp = service.launch("gpu", delay_ms=MINUTE_MS)
        service.finish(stamp, [replace(service.simulate_launch(stamp), queue="gpu")])
    service.queues_without_nodes.add("gpu")
    service.start_daemon(allow=["reducers"])
    assert queries.find_job("job").settings
    assert "partition of gpu" in service.worker.errors["deciding"]
    service.queues_without_nodes.clear()
    service.run_daemon()
    assert not service.worker.errors
    assert service.launch("gpu", delay_ms=MINUTE_MS).proposal.purpose == "trial"


@pytest.mark.slow
def test_capacity_is_compared_with_that_on_which_the_job_was_tuned(service):
    scale_cluster(service, 10)
    service.start_daemon(allow=["spills", "heartbeat"])
    scale_cluster(service, 7)
    check_cluster_twice(service)
    service.run_until_converged()
    assert service.job.settings
    scale_cluster(service, 14)  # within 1.5 times the daemon's first count, and twice the job's
    check_cluster_twice(service)
    assert not service.launch().proposal.changes


def run_with_extra_stage(service):
    stamp = service.launch()
    usual = service.simulate_launch(stamp)
    extra = replace(usual, conf={**usual.conf, "mapreduce.job.map.class": "com.acme.Rollup"})
    service.finish(stamp, [usual, extra])
    return stamp.proposal


@pytest.mark.slow
def test_an_optional_stage_gets_no_unchecked_settings_when_it_recurs(service):
    service.collect_purposes(2)
    run_with_extra_stage(service)
    service.collect_purposes(8)
    assert "only some of its runs" in service.job.reason
    assert not run_with_extra_stage(service).changes
    service.collect_purposes(3)
    service.run_job(delay_ms=35 * DAY_MS)
    assert service.run_job().purpose == "trial"


@pytest.mark.slow
def test_a_stage_that_was_removed_does_not_delay_the_learning(service):
    for _ in range(2):
        run_with_extra_stage(service)
    assert "trial" in service.collect_purposes(5)


def test_apply_and_rollback_show_in_jobs_at_once(service):
    service.run_until_converged()
    history_path = write_job(service.directory, maps=20)
    definition = "mapreduce.task.io.sort.factor=64"
    result = invoke_mrtune("apply", history_path, "-D", definition, "--yes", "--json")
    assert [job["name"] for job in result.parse_json()["tuned_jobs"]] == ["job"]
    (job,) = invoke_mrtune("jobs", "--json").parse_json_lines()
    assert (job["status"], job["settings"]) == ("learning", {})
    assert job["reason"].endswith("`mrtune apply` changed the cluster's defaults (change 1).")

    invoke_mrtune("tune", "--name", "job", "--repeatable", "--", *service.get_command())
    service.worker.check_cluster()  # the same change must not withdraw the new settings
    assert service.job.status == "tuned"
    invoke_mrtune("rollback", "--yes")
    assert (service.job.status, service.run_job().purpose) == ("learning", "baseline")


@pytest.mark.slow
def test_apply_to_other_site_files_than_the_daemons_withdraws_nothing(service, monkeypatch):
    service.run_until_converged()
    staged = shutil.copytree(service.conf_directory, service.directory / "staged")
    history_path = write_job(service.directory, maps=20)
    with monkeypatch.context() as patch:
        patch.setenv("HADOOP_CONF_DIR", str(staged))
        definition = "mapreduce.task.io.sort.factor=64"
        assert invoke_mrtune("apply", history_path, "-D", definition, "--yes").exit_code == 0
    assert (service.job.status, service.run_job().purpose) == ("tuned", "best")


def test_a_lost_node_and_a_restart_are_not_blamed_on_proven_settings(service):
    service.run_until_converged()
    service.run_job()
    settings = service.job.settings
    stamp = service.launch()
    run = service.simulate_launch(stamp, failure="Container released on a *lost* node")
    service.finish(stamp, [replace(run, am_attempt_count=2)], succeeded=False)
    assert service.collect_purposes(2) == ["baseline", "best"]
    assert service.job.settings == settings
