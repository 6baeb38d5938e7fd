"""`tune` and `validate`, in the order that users run them, on a simulated cluster."""

from dataclasses import replace
from pathlib import Path

import pytest

from connectors.config.reader import read_properties
from connectors.local.state_directory import get_state_directory
from simulator.units import DAY_MS
from tests.support.cli import invoke_mrtune
from tests.support.simulated_service import HEAP_ERROR
from tuner.store import queries


def run_command(service, subcommand, *options, code="", command=None):
    service.tuning_launches.clear()
    command = command or service.get_command(code)
    return invoke_mrtune(subcommand, "--repeatable", *options, "--", *command)


def tune(service, *options, **keywords):
    return run_command(service, "tune", "--json", *options, **keywords).parse_json()


def restore_launches(service):
    service.transform_launch = lambda result, settings: result


def test_a_second_tuning_resumes_from_the_first(service):
    first, second = tune(service), tune(service)
    assert {} not in service.tuning_launches
    stored_ids = [run["job_ids"] for run in second["runs"] if run["stored"]]
    assert stored_ids == [run["job_ids"] for run in first["runs"]]
    assert read_properties(Path(second["settings_file"])).values == second["settings"] != {}


def test_a_validated_tuning_stays_tuned_with_the_validated_gain(service):
    result = tune(service)
    verdict = run_command(service, "validate", "--json").parse_json()
    assert verdict["settings"] == result["settings"]
    service.run_daemon()
    (job,) = invoke_mrtune("jobs", "--json").parse_json_lines()
    assert (job["status"], job["source"], job["saved_s"]) == ("tuned", "tune", 0)
    assert job["best_runtime_s"] == verdict["advised_runtime_s"]
    assert f"gain of {verdict['gain']:.0%}" in job["reason"]
    assert invoke_mrtune("export", job["id"], "--json").parse_json() == result["settings"]
    assert tune(service)["settings"] == result["settings"]


def test_settings_that_change_the_output_in_validation_are_withdrawn_with_a_reason(service):
    tune(service)
    service.get_output = lambda settings: "other records" if settings else "records"
    assert run_command(service, "validate").exit_code == 9
    assert (service.job.status, service.job.settings) == ("no gain", {})
    assert "other records" in service.job.reason


def test_validating_other_settings_keeps_the_tuning(service, tmp_path):
    result = tune(service)
    path = tmp_path / "settings.xml"
    path.write_text(
        "<configuration><property><name>mapreduce.task.io.sort.factor</name><value>11</value>"
        "</property></configuration>"
    )
    run_command(service, "validate", "--settings", path)
    assert service.tuning_launches[1] == {"mapreduce.task.io.sort.factor": "11"}
    assert (service.job.status, service.job.settings) == ("tuned", result["settings"])


def test_a_validation_without_a_tuning_is_listed_with_its_settings(service):
    verdict = run_command(service, "validate", "--json").parse_json()
    assert (service.job.status, service.job.settings) == ("validated", verdict["settings"])


@pytest.mark.parametrize(
    ("command", "instruction"),
    [
        (["hadoop", "jar", "app.jar", "{output}"], "Put them before the job's own arguments"),
        (["hive", "-f", "query.hql"], "as SET lines"),
        (None, "not to this command"),
    ],
)
def test_the_instruction_fits_the_command(service, command, instruction):
    text = " ".join(run_command(service, "tune", command=command).stdout.split())
    assert instruction in text
    assert ("before the job's own arguments" in text) == (command is not None and "jar" in command)
    assert all(f"{key}={value}" in text for key, value in service.job.settings.items())


def test_the_result_is_printed_although_the_disk_fills(service, small_disk, monkeypatch):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))

    def fill_disk(result, settings):
        if len(service.tuning_launches) == 2:
            small_disk.fill()
        return result

    service.transform_launch = fill_disk
    result = run_command(service, "tune")
    assert (result.exit_code, "-D " in result.stdout) == (3, True)
    assert "full" in result.stderr
    assert not list(small_disk.path.glob("settings/*"))
    assert invoke_mrtune("jobs").exit_code == 0
    small_disk.free()
    restore_launches(service)
    assert tune(service)["runs"][0]["stored"]


def test_a_resumed_tuning_keeps_to_its_budget(service):
    def interrupt(result, settings):
        if len(service.tuning_launches) == 3:
            raise KeyboardInterrupt
        return result

    service.transform_launch = interrupt
    assert run_command(service, "tune").exit_code == 130
    assert service.job.status == "unfinished"
    restore_launches(service)
    runs = tune(service)["runs"]
    assert sum(run["stored"] for run in runs) == 2
    assert len(runs) <= 6
    assert runs[-1]["purpose"] == "confirmation"


def test_a_long_pause_or_new_code_calls_for_a_new_baseline(service):
    tune(service)
    assert not any(run["stored"] for run in tune(service, code="faster")["runs"])
    service.clock.advance(DAY_MS)
    assert tune(service, code="faster")["runs"][0]["stored"]
    assert service.tuning_launches[0] == {}


def test_a_command_that_fails_by_itself_is_reported_and_blames_no_setting(service):
    def fail_after_baseline(result, settings):
        if len(service.tuning_launches) == 1:
            return result
        return replace(result, exit_code=1, job_ids=[], jobs=[])

    service.transform_launch = fail_after_baseline
    result = run_command(service, "tune")
    assert (result.exit_code, "its last lines" in result.stderr) == (5, True)
    _, blameless_settings, _ = service.tuning_launches
    restore_launches(service)
    assert tune(service)["settings"]
    assert service.tuning_launches[0] == blameless_settings


@pytest.mark.parametrize("fields", [{"maps": 0, "reduces": 0, "attempts": []}, {"conf": {}}])
def test_a_useless_baseline_does_not_block_the_next_tuning(service, fields):
    service.transform_launch = lambda result, _: replace(
        result, jobs=[replace(result.jobs[0], **fields)]
    )
    assert run_command(service, "tune").exit_code == 7
    restore_launches(service)
    assert tune(service)["settings"]


def test_the_reported_gain_leaves_out_a_long_queue(service):
    def queue_baseline(result, settings):
        (job,) = result.jobs
        return (
            result
            if settings
            else replace(result, jobs=[replace(job, submit_ms=job.submit_ms - 300_000)])
        )

    service.transform_launch = queue_baseline
    assert tune(service)["baseline_runtime_s"] < service.simulate_run({}).runtime_s + 10


def test_a_run_that_dropped_work_is_never_a_gain(service):
    def drop_a_map(result, settings):
        (job,) = result.jobs
        return (
            replace(result, jobs=[replace(job, attempts=job.attempts[1:])]) if settings else result
        )

    service.transform_launch = drop_a_map
    result = tune(service)
    assert result["settings"] == {}
    assert {run["state"] for run in result["runs"] if run["settings"]} == {"FAILED"}


def test_a_trial_whose_history_is_lost_earns_nothing(service):
    def lose_history(result, settings):
        return replace(result, jobs=[], diagnostics="it has no history") if settings else result

    service.transform_launch = lose_history
    result = run_command(service, "tune")
    assert (result.exit_code, "no history" in result.stderr) == (7, True)
    restore_launches(service)
    assert [run["purpose"] for run in tune(service)["runs"] if run["stored"]] == ["baseline"]


def test_a_command_on_tez_is_not_tuned(service):
    service.transform_launch = lambda result, _: replace(
        result, job_ids=[], jobs=[], other_engines=("Tez",)
    )
    result = run_command(service, "tune")
    assert (result.exit_code, "Tez" in result.stderr) == (6, True)
    assert service.tuning_launches == [{}]


def test_trials_are_no_jobs_to_a_daemon_under_another_account(service, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRTUNE_HOME", str(tmp_path / "owner"))
        tune(service)
        run_command(service, "validate")
    service.run_daemon()
    assert queries.list_jobs() == []


def test_a_result_that_validation_rejected_is_not_confirmed_again_from_stored_runs(service):
    rejected = tune(service)["settings"]
    service.get_output = lambda settings: "other records" if settings == rejected else "records"
    assert run_command(service, "validate").exit_code == 9
    assert tune(service)["settings"] != rejected
    assert all(run["stored"] for run in tune(service)["runs"][:2])


def test_a_tuning_survives_the_validation_of_an_output_that_varies_by_itself(service):
    service.get_output = lambda settings: f"written at {service.clock.cluster_time_ms}"
    settings = tune(service)["settings"]
    assert run_command(service, "validate").exit_code == 9
    assert (service.job.status, service.job.settings) == ("tuned", settings)
    assert "varies by itself" in service.job.reason


def test_a_run_that_a_full_disk_did_not_take_is_stored_once_there_is_space(
    service, small_disk, monkeypatch
):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))

    def fill_disk_during_baseline(result, settings):
        small_disk.free() if settings else small_disk.fill()
        return result

    service.transform_launch = fill_disk_during_baseline
    assert run_command(service, "tune", "--runs", "3").exit_code == 3
    restore_launches(service)
    assert tune(service)["runs"][0]["stored"]


@pytest.mark.parametrize("arguments", [["tune", "--name", "job"], ["validate"]])
def test_the_result_is_printed_although_the_database_becomes_corrupt(service, arguments):
    def corrupt_database(result, settings):
        if settings:
            (get_state_directory() / "service.sqlite").write_bytes(b"not a database" * 100)
        return result

    service.transform_launch = corrupt_database
    result = run_command(service, *arguments)
    assert (result.exit_code, "-D " in result.stdout) == (3, True)


@pytest.mark.parametrize("arguments", [["tune"], ["tune", "--name", "job"], ["validate"]])
def test_a_failed_baseline_is_reported_with_its_cause_and_fix(service, arguments):
    def fail_with_heap_error(result, settings):
        (job,) = result.jobs
        attempt = job.attempts[0]._replace(state="FAILED", diagnostics=HEAP_ERROR)
        return replace(result, exit_code=1, jobs=[replace(job, state="FAILED", attempts=[attempt])])

    service.transform_launch = fail_with_heap_error
    result = run_command(service, *arguments)
    assert result.exit_code == 5
    assert "1 map attempt failed (Java heap space)" in result.stderr
    assert "mapreduce.map." in result.stderr
    assert service.job.status == "unfinished"
