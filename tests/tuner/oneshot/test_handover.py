"""`tune --name` hands its confirmed settings to `run --name`."""

import pytest

from simulator.hadoop.mapreduce.effective_settings import render_settings
from tests.support.cli import invoke_mrtune
from tests.support.real_runs import load_profile
from tests.support.simulated_service import HEAP_ERROR
from tuner.store import queries


def run_command(service, subcommand, *options):
    return invoke_mrtune(
        subcommand, "--repeatable", "--json", *options, "--", *service.get_command()
    )


def tune(service, *options):
    return run_command(service, "tune", "--name", "job", *options).parse_json()


def tune_as_owner(service, *options):
    """Tune with the state directory of the edge node, which the daemon cannot see."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRTUNE_HOME", str(service.directory / "edge"))
        return tune(service, *options)


def get_next_settings(service):
    """Return the fewest keys that give the job's next launch its settings."""
    return render_settings(
        service.launch().proposal.changes, load_profile("wordcount").workload.conf
    )


@pytest.mark.parametrize("tune_function", [tune, tune_as_owner])
def test_the_first_run_is_tuned_and_only_ordinary_runs_count(service, tune_function):
    service.start_daemon()
    result = tune_function(service)
    assert "mapreduce.task.io.sort.mb" in result["settings"]  # which equal output has justified
    service.run_daemon()
    (job,) = queries.list_jobs()
    assert (job.status, job.settings, job.run_count, job.saved_s) == (
        "tuned",
        result["settings"],
        0,
        0,
    )
    assert get_next_settings(service) == result["settings"]

    assert service.collect_purposes(6) == ["best"] * 6
    service.start_daemon(allow=["reducers"])  # has the settings checked again
    (job,) = queries.list_jobs()
    assert (job.status, job.settings, job.run_count) == ("tuned", result["settings"], 6)
    gain_s = job.baseline_runtime_s - job.best_runtime_s
    assert job.saved_s == pytest.approx(6 * gain_s, rel=0.05)


def test_the_settings_are_published_before_a_daemon_has_ever_run(service):
    result = tune(service)
    assert result["job_status"] == "tuned"
    assert get_next_settings(service) == result["settings"]


def test_memory_shrinks_only_as_far_as_it_may_unattended(service):
    assert not any("resource.mb" in key for key in tune(service)["settings"])


def test_a_pause_and_an_exclusion_hold(service):
    invoke_mrtune("pause", "--all")
    tune(service)
    assert not service.read_published_files()
    service.start_daemon(exclude_users=["ann"])
    invoke_mrtune("resume", "--all")
    assert tune(service)["job_status"] == "excluded"
    assert get_next_settings(service) == {}


@pytest.mark.parametrize("tune_function", [tune, tune_as_owner])
def test_a_confirmation_with_other_output_is_not_handed_over(service, tune_function):
    service.start_daemon()

    def change_on_repeat(settings):
        return "other" if settings and service.tuning_launches.count(settings) > 1 else "records"

    service.get_output = change_on_repeat
    assert tune_function(service, "--runs", "3")["settings"] == {}
    rejected = service.tuning_launches[-1]
    service.run_daemon()
    for _ in range(3):
        settings = service.run_job().render_settings(load_profile("wordcount").workload.conf)
        assert not settings.items() >= rejected.items()


def test_a_failed_validation_withdraws_the_settings(service):
    tune(service)
    assert run_command(service, "validate").exit_code == 0
    assert service.job.status == "tuned"
    service.get_output = lambda settings: "other records" if settings else "records"
    assert run_command(service, "validate").exit_code == 9
    assert get_next_settings(service) == {}
    assert "other records" in service.job.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--allow", "heartbeat"], "Only the daemon's configuration"),
        (["--objective", "cost"], "daemon's objective"),
        (["--deadline", "1m"], "deadline"),
    ],
)
def test_what_the_daemon_would_not_accept_is_refused_before_any_run(service, options, message):
    service.start_daemon()
    result = run_command(service, "tune", "--name", "job", *options)
    assert (result.exit_code, service.tuning_launches) == (2, [])
    assert message in result.stderr


def test_the_daemon_does_not_return_to_settings_that_validation_rejected(service):
    rejected = tune(service, "--allow", "spills")["settings"]
    service.get_output = lambda settings: "other records" if settings else "records"
    assert run_command(service, "validate").exit_code == 9
    conf = load_profile("wordcount").workload.conf
    for proposal in service.run_until_converged(allow=("spills",)):
        assert not render_settings(proposal.changes, conf).items() & rejected.items()


def test_a_failed_validation_keeps_the_jobs_exclusions(service):
    service.collect_purposes(2, allow=("spills",))
    service.run_job(failure=HEAP_ERROR, allow=("spills",))
    exclusions = service.worker.jobs.load_exclusions(service.job.id)
    assert tune(service)["job_status"] == "tuned"
    service.get_output = lambda settings: "other records" if settings else "records"
    assert run_command(service, "validate").exit_code == 9
    assert service.worker.jobs.load_exclusions(service.job.id)[:1] == exclusions != []


def test_tune_says_that_a_paused_job_does_not_get_its_settings(service):
    invoke_mrtune("pause", "--all")
    result = invoke_mrtune("tune", "--name", "job", "--repeatable", "--", *service.get_command())
    assert "does not apply them" in " ".join(result.stdout.split())


@pytest.mark.parametrize("clock_error_days", [100, -100])
def test_later_runs_are_observed_although_tune_had_a_wrong_clock(service, clock_error_days):
    service.start_daemon()
    service.clock.error_s = clock_error_days * 86_400
    tune(service)
    assert service.run_job().changes

    stamp = service.launch()
    service.corrupt_ids.add(service.add_history(stamp, service.simulate_launch(stamp)).job_id)
    for _ in range(3):  # a history is skipped at its third attempt
        service.run_daemon()
        service.clock.advance(300_000)
    assert (service.job.status, service.launch().proposal.changes) == ("set aside", {})
