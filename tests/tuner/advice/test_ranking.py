"""Grouping runs into jobs, and ranking many jobs."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from simulator.errors import HistoryError, UsageError
from tests.support.history_files import write_job
from tests.support.real_runs import load_first_job, stretch_run
from tuner.advice.run_groups import group_runs
from tuner.cli.main import app


def invoke_advise(*arguments):
    """Return the JSON objects and the standard error of a successful `mrtune advise`."""
    command = ["advise", "--json", *map(str, arguments)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


@pytest.fixture
def history_directory(tmp_path):
    """Two runs of one job, one run of another, and a corrupt history."""
    for number, map_count in enumerate((4, 4, 60), 1):
        conf = {"mapreduce.job.map.class": f"M{map_count}"}
        write_job(tmp_path, map_count, 1, f"job_1700000000000_000{number}", conf=conf)
    (tmp_path / "job_1700000000000_0009.jhist").write_text("Avro-Json\n")
    return tmp_path


def test_runs_are_grouped_by_code_and_user_whatever_their_dates():
    def build_run(name, **fields):
        return replace(stretch_run(load_first_job("terasort"), 1), name=name, **fields)

    first = build_run("load 2024-01-01 0a1b2c3d4e5f")
    second = build_run("load 2024-02-01 ffeeddcc0011")
    others = [build_run("q(Stage-1)"), build_run("q(Stage-2)"), build_run(first.name, user="bo")]
    assert [job.count for job in group_runs([first, second, first, *others])] == [2, 1, 1, 1]


def test_a_corrupt_history_is_named_and_the_other_jobs_are_ranked(history_directory):
    rows, stderr = invoke_advise(history_directory)
    assert "_0009.jhist" in stderr
    assert sorted(row["runs"] for row in rows) == [1, 2]


def test_savings_are_summed_by_user(history_directory):
    rows, _ = invoke_advise(history_directory)
    (total,), _ = invoke_advise(history_directory, "--by", "user")
    assert (total["user"], total["jobs"], total["runs"]) == ("ann", 2, 3)
    assert total["saving_s"] == pytest.approx(sum(row["saving_s"] for row in rows))


@pytest.mark.parametrize(("span", "error"), [("7d", HistoryError), ("soon", UsageError)])
def test_a_span_that_is_empty_or_invalid_is_an_error(history_directory, span, error):
    with pytest.raises(error):
        invoke_advise(history_directory, "--since", span)


@pytest.mark.slow
def test_every_sample_gets_advice_or_a_reason(samples):
    rows, stderr = invoke_advise(samples / "history")
    assert len(rows) > 30
    assert rows[0]["job_id"] == "job_1506646956217_0016"
    assert all(0 < row["predicted_runtime_s"] <= row["baseline_runtime_s"] + 0.001 for row in rows)
    assert all(line.startswith("mrtune: ") for line in stderr.splitlines())
