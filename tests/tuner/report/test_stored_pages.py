"""Reports on real tunings, and on the daemon's jobs."""

import os
from dataclasses import replace

import pytest

from tests.support.cli import invoke_mrtune
from tests.support.real_tunings import store_tuning
from tests.support.report_pages import find_texts, parse_settings_blocks
from tuner.report import from_store
from tuner.report.job_page import render_job_page
from tuner.store import queries
from tuner.store.records import JobSummary


def render_job(name):
    return render_job_page(from_store.build_stored_report(queries.find_job(name)))


def build_job(name, **outcome):
    return JobSummary(id=name, name=name, user="ann", run_count=3, last_ms=5, **outcome)


@pytest.mark.parametrize("name", ["terasort", "grep"])
def test_a_tuning_shows_what_tune_printed(name):
    result = store_tuning(name)
    page = render_job(name)
    before, after = (f"{result[f'{key}_runtime_s']:.1f} s" for key in ("baseline", "best"))
    captions = find_texts(page, "//*[@class='wide']//text[contains(., 'measured')]")
    assert captions == [f"Before: {before}, measured", f"After: {after}, measured"]
    assert find_texts(page, "//*[@class='tile']//b")[:2] == [before, after]
    assert parse_settings_blocks(page)[0] == result["settings"]
    rows = find_texts(page, "//*[@id='runs']//tr[td]")
    for row, run in zip(rows, result["runs"], strict=True):
        assert run["job_ids"][0] in row
        assert not run["predicted_runtime_s"] or f"{run['predicted_runtime_s']:.1f} s" in row
    assert len(find_texts(page, "//*[@id='changes']/*[@class='reason']")) > 3


def test_a_failed_trial_is_shown_with_its_range_and_its_cause():
    def fail_second_run(number, record):
        if number != 2:
            return record
        job = record["jobs"][0] | {"state": "FAILED", "diagnostics": "Java heap space"}
        return record | {"state": "FAILED", "jobs": [job], "predicted_range_s": [20.0, 26.5]}

    store_tuning("wordcount", fail_second_run)
    page = render_job("word count")
    row = find_texts(page, "//*[@id='runs']//tr[td]")[1]
    assert "failed" in row
    assert "20.0 s to 26.5 s" in row
    assert "Java heap space" in find_texts(page, "//*[@id='failures']")[0]


def test_runs_on_other_input_are_marked():
    store_tuning("wordcount")
    report = from_store.build_stored_report(queries.find_job("wordcount"))
    assert "The inputs differ" not in render_job_page(report)
    smaller = replace(report.after[0], input_bytes=1)
    assert "The inputs differ" in render_job_page(replace(report, after=[smaller]))


def test_a_pipeline_is_one_row_with_named_stages():
    store_tuning("grep")
    (row,) = find_texts(from_store.render_stored_overview(), "//td[@class='job']")
    assert "grep-search" in row
    assert "grep-sort" in row


def test_jobs_are_ranked_by_savings_to_which_trials_add_nothing(monkeypatch):
    store_tuning("wordcount")
    jobs = [
        *queries.list_jobs(),
        build_job("failing", status="failing", reason="It fails.", needs_attention=True),
        build_job("advised", possible_s=100, possible_gb_s=2000),
        build_job("tuned", saved_s=200, saved_gb_s=5000),
    ]
    monkeypatch.setattr(from_store, "list_jobs", lambda: jobs)
    page = from_store.render_stored_overview()
    assert find_texts(page, "//td[@class='job']/b")[:2] == ["tuned", "advised"]
    assert find_texts(page, "//*[@class='tile']//b")[::2] == ["200.0 s", "100.0 s"]
    assert find_texts(page, "//*[@id='attention']//dd") == ["It fails."]
    recent = from_store.render_stored_overview(since_ms=6)
    assert find_texts(recent, "//td[@class='job']/b") == ["word count"]


def test_a_job_with_no_stored_run_has_a_page():
    store_tuning("wordcount")
    report = from_store.build_stored_report(build_job("new one", reason="See `mrtune jobs`."))
    assert find_texts(render_job_page(report), "//header//code") == ["mrtune jobs"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["nightly"], 2, "and no job"),
        (["gone.jhist"], 7, "no such file"),
        (["gone/histories"], 7, "no such file"),
        (["--objective", "cost"], 2, "as they were tuned"),
    ],
)
def test_arguments_that_name_nothing_are_refused(tmp_path, arguments, exit_code, message):
    result = invoke_mrtune("report", *arguments, "--output", tmp_path / "report.html")
    assert result.exit_code == exit_code
    assert message in result.stderr


def test_the_overview_is_replaced_under_a_reader_and_any_server_can_read_it(tmp_path):
    directory = tmp_path / "www"
    umask = os.umask(0o077)
    try:
        from_store.refresh_overview(directory)
    finally:
        os.umask(umask)
    index = directory / "index.html"
    assert [path.stat().st_mode & 0o777 for path in (directory, index)] == [0o755, 0o644]
    with index.open(encoding="utf-8") as reader:
        store_tuning("wordcount")
        from_store.refresh_overview(directory)
        assert "No job has been tuned" in reader.read()
    assert "word count" in index.read_text("utf-8")
    assert os.listdir(directory) == ["index.html"]
