"""`jobs`, `show`, `export`, `pause`, `resume` and `reset`."""

import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from connectors.config.reader import parse_properties
from connectors.local.state_directory import get_state_directory
from simulator.errors import UsageError
from tests.support.cli import invoke_mrtune
from tuner.store import queries
from tuner.store.runs import trial_rows
from tuner.terminal.export_formats import EXPORT_FORMATTERS

NAME = "<b>'; DROP TABLE jobs; --\x1b[2J [red] ${user.name} " + "é" * 60


def execute_sql(statement, *parameters):
    path = get_state_directory() / "service.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement, parameters)


def test_a_tuned_job_is_listed_shown_exported_paused_and_reset(service):
    service.run_until_converged(name=NAME)
    job = service.job
    for text in (invoke_mrtune("jobs").stdout, invoke_mrtune("show", job.id[:6]).stdout):
        assert "\x1b" not in text
        assert "tuned" in text.lower()
        assert max(len(line) for line in text.splitlines() if " -D " not in line) <= 80
    shown = invoke_mrtune("show", NAME, "--json").parse_json()
    assert (shown["name"], len(shown["runs"])) == (NAME, job.run_count)
    assert shown["reasons"]
    assert shown["decisions"][-1]["settings"] == job.settings

    flags = [word for word in shlex.split(invoke_mrtune("export", job.id).stdout) if "=" in word]
    assert dict(flag.split("=", 1) for flag in flags) == job.settings
    for export_format in ("xml", "oozie"):
        xml = invoke_mrtune("export", job.id, "--format", export_format).stdout.encode()
        assert parse_properties(xml, export_format).values == job.settings
    hive_lines = invoke_mrtune("export", job.id, "--format", "hive").stdout
    assert hive_lines.count("SET ") == len(job.settings)
    assert invoke_mrtune("export", job.id, "--json").parse_json() == job.settings

    for target in (job.id, "--all"):
        invoke_mrtune("pause", target)
        assert (service.run_job(name=NAME).purpose, service.job.status) == ("baseline", "paused")
        invoke_mrtune("resume", target)
        assert service.run_job(name=NAME).purpose == "best"
    invoke_mrtune("reset", job.id)
    assert service.collect_purposes(3, name=NAME) == ["baseline", "baseline", "trial"]


def test_usage_errors_name_their_cause(service):
    for user in ("ann", "bob"):
        service.finish(None, [replace(service.simulate_run({}), user=user)])
    for arguments, message in (
        (["show", "simulated"], "2 jobs match"),
        (["reset", "nothing"], "no job in"),
        (["pause"], "either a job or --all"),
        (["export", service.job.id], "no settings to export. It has run once"),
    ):
        result = invoke_mrtune(*arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


@pytest.mark.parametrize("text", ["a;DROP TABLE t", "a\n!ls", "a\x9b2J", "a --b"])
def test_a_hive_line_holds_one_statement_of_printable_text(text):
    for settings in ({"mapreduce.map.java.opts": text}, {text: "1"}):
        with pytest.raises(UsageError, match="xml"):
            EXPORT_FORMATTERS["hive"](settings)


@pytest.mark.parametrize("value", ["-Da=b\\", "-Da=it's", '-Da="b'])
def test_a_hive_value_cannot_escape_the_end_of_its_statement(value):
    with pytest.raises(UsageError, match="xml"):
        EXPORT_FORMATTERS["hive"]({"mapreduce.map.java.opts": value})
    assert EXPORT_FORMATTERS["hive"]({"key": "-Da='b \"c'"}) == "SET key=-Da='b \"c';"


@pytest.mark.parametrize("character", ["\x9b", "\r", "\u202e"])
def test_exported_xml_escapes_control_characters(character):
    settings = {"mapreduce.map.java.opts": f"-Da={character}2J <&>"}
    xml = EXPORT_FORMATTERS["xml"](settings)
    assert character not in xml
    assert parse_properties(xml.encode(), "xml").values == settings


def test_exported_xml_holds_no_escape_character():
    assert "\x1b" not in EXPORT_FORMATTERS["xml"]({"mapreduce.map.java.opts": "-Da=\x1b[2J"})


def test_a_secret_in_a_name_is_neither_stored_nor_shown(service):
    text = "load password=hunter2"  # as 0.4.0's `run` sends it
    stamp = service.launch()._replace(name=text, note=text)
    service.finish(stamp, [service.simulate_run({})])
    assert "hunter2" not in invoke_mrtune("show", "load password=hunter2", "--json").stdout
    assert service.job.name.startswith("load password=")
    (trial,) = service.worker.database.fetch_rows("SELECT record FROM application_records")
    assert b"hunter2" not in trial_rows.zlib.decompress(trial["record"])
    assert b"hunter2" not in service.worker.database.path.read_bytes()


def test_listing_and_pausing_load_no_numpy_and_listing_creates_nothing():
    script = (
        "import sys; from tuner.cli.main import app; app(sys.argv[1:], standalone_mode=False); "
        "print({'numpy', 'requests'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, "jobs"], text=True)
    assert output.endswith("set()\n")
    assert os.listdir(get_state_directory()) == []
    output = subprocess.check_output([sys.executable, "-c", script, "pause", "--all"], text=True)
    assert output.endswith("set()\n")


def test_listing_showing_and_pausing_read_no_task_data(service):
    service.run_until_converged()
    execute_sql("DROP TABLE application_records")
    for arguments in (["jobs"], ["show", "job"], ["export", "job"], ["pause", "job"]):
        assert invoke_mrtune(*arguments).exit_code == 0


@pytest.mark.parametrize("command", ["pause --all", "jobs", "show nightly"])
def test_another_account_than_the_installed_daemons_is_told_so(command, tmp_path, monkeypatch):
    monkeypatch.delenv("MRTUNE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("tuner.wrapper.settings_file.SYSTEM_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    result = invoke_mrtune(*command.split())
    assert result.exit_code == 2
    assert f"sudo -Hu {tmp_path.owner()}" in result.stderr


@pytest.mark.parametrize("target", ["--all", "job"])
def test_pause_works_on_a_full_disk(service, small_disk, monkeypatch, target):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))
    service.collect_purposes(2)
    assert service.read_published_files()
    small_disk.fill()
    assert invoke_mrtune("pause", target).exit_code == 0
    assert (service.read_published_files(), service.job.status) == ({}, "paused")
    small_disk.free()
    service.start_daemon()
    assert service.read_published_files() == {}


def test_pause_all_works_with_a_corrupt_database(service, tmp_path):
    service.start_daemon(published_folder=tmp_path / "elsewhere")
    service.collect_purposes(2)
    assert service.read_published_files()
    service.worker.database.path.write_bytes(b"not a database" * 100)
    assert invoke_mrtune("jobs").exit_code == 3
    assert invoke_mrtune("pause", "--all").exit_code == 0
    assert service.read_published_files() == {}


@pytest.mark.parametrize("is_published_inside", [True, False])
def test_a_copy_of_the_state_changes_only_itself(
    service, tmp_path, monkeypatch, is_published_inside
):
    published = (get_state_directory() if is_published_inside else tmp_path) / "published"
    service.start_daemon(published_folder=published)
    service.collect_purposes(2)
    files = service.read_published_files()
    copy = shutil.copytree(get_state_directory(), tmp_path / "copy")
    monkeypatch.setenv("MRTUNE_HOME", str(copy))
    for arguments in (["pause", "--all"], ["resume", "--all"], ["reset", "job"]):
        assert invoke_mrtune(*arguments).exit_code == 0
    service.start_daemon()
    assert "is a copy of" in service.worker.errors["publishing"]
    assert service.read_published_files() == files != {}
    service.start_daemon(published_folder=copy / "other")
    assert not service.worker.errors
    assert {path.stem: path.read_bytes() for path in published.iterdir()} == files


def test_a_moved_state_directory_keeps_its_published_directory(service, tmp_path, monkeypatch):
    service.start_daemon(published_folder=tmp_path / "published")
    service.collect_purposes(2)
    monkeypatch.setenv("MRTUNE_HOME", str(shutil.move(get_state_directory(), tmp_path / "moved")))
    invoke_mrtune("pause", "job")
    assert service.read_published_files() == {}


def test_jobs_are_read_from_a_read_only_state_directory(service, small_disk, monkeypatch):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))
    service.collect_purposes(2)
    expected = [invoke_mrtune(*arguments) for arguments in (["jobs"], ["show", "job"])]
    subprocess.run(["mount", "-o", "remount,ro", small_disk.path], check=True)
    assert [invoke_mrtune(*arguments) for arguments in (["jobs"], ["show", "job"])] == expected


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE jobs SET outcome = '{', details = '[1' WHERE id = ?",
        "UPDATE jobs SET outcome = '{\"status\": 1}', details = '{\"best\": 1}' WHERE id = ?",
        "UPDATE jobs SET outcome = CAST(x'7bff' AS TEXT) WHERE id = ?",
        "UPDATE trials SET details = '{' WHERE job_id = ?",
        "UPDATE applications SET failure_counts = 'x', peak_memory_mb = '{' WHERE job_id = ?",
        "UPDATE application_records SET record = x'00' "
        "WHERE id IN (SELECT id FROM applications WHERE job_id = ?)",
        "INSERT INTO exclusions VALUES (?, '{', 'x', 'y')",
    ],
)
@pytest.mark.slow
def test_a_corrupt_record_affects_only_its_job_which_recovers(service, tmp_path, statement):
    for name in ("corrupt", "corrupt", "intact", "intact"):
        service.run_job(name=name, delay_ms=3_600_000)
    intact = queries.find_job("intact")
    execute_sql(statement, queries.find_job("corrupt").id)
    report = ["report", "corrupt", "--output", tmp_path / "report.html"]
    for arguments in (
        ["jobs"],
        ["show", "corrupt"],
        report,
        ["pause", "intact"],
        ["resume", "intact"],
    ):
        assert invoke_mrtune(*arguments).exit_code == 0
    service.start_daemon()
    assert not service.worker.errors
    assert queries.find_job("intact") == intact
    assert "trial" in service.collect_purposes(4, name="corrupt")


@pytest.mark.parametrize("target", ["--all", "job"])
def test_pause_withdraws_the_settings_although_the_state_is_read_only(
    service, small_disk, tmp_path, monkeypatch, target
):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))
    service.start_daemon(published_folder=tmp_path / "published")
    service.collect_purposes(2)
    subprocess.run(["mount", "-o", "remount,ro", small_disk.path], check=True)
    result = invoke_mrtune("pause", target)
    assert (result.exit_code, service.read_published_files()) == (3, {})
    assert "are withdrawn" in result.stderr


def test_resume_can_be_repeated_after_it_could_not_publish(service, small_disk):
    service.start_daemon(published_folder=small_disk.path)
    service.run_until_converged()
    invoke_mrtune("pause", "job")
    small_disk.fill()
    assert invoke_mrtune("resume", "job").exit_code == 3
    small_disk.free()
    assert invoke_mrtune("resume", "job").exit_code == 0
    assert service.run_job().purpose == "best"


def test_resume_all_names_the_jobs_that_stay_paused(service):
    service.run_job()
    invoke_mrtune("pause", "job")
    assert f"Still paused: {service.job.id}" in invoke_mrtune("resume", "--all").stdout
