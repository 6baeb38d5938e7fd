"""Reports from history files, through the command where that matters."""

import json
import os
from dataclasses import replace

import pytest

from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tests.support.history_files import (
    JOB_ID,
    build_attempt_events,
    build_event,
    build_job_events,
    write_history,
    write_job,
)
from tests.support.real_runs import load_first_job
from tests.support.report_pages import find_texts, parse_settings_blocks, render_advice_page
from tuner.advice.history_report import render_history_page
from tuner.advice.recommendation import recommend_with_details
from tuner.advice.run_groups import group_runs
from tuner.engines.mapreduce.search import create_search_strategy
from tuner.tuning.objective import Objective

MAP_OPTIONS_KEY = "mapreduce.map.java.opts"


def write_failed_job(directory, number=1):
    job_id = f"{JOB_ID[:-1]}{number}"
    start_events = list(build_job_events(job_id=job_id, name="broken"))[:3]
    attempt_events = build_attempt_events(
        "MAP", 0, "FAILED", job_id=job_id, error="Error: Java heap space"
    )
    end_event = build_event(
        "JOB_FAILED", finishTime=attempt_events[1][1]["finishTime"], jobStatus="FAILED"
    )
    return write_history(directory / f"{job_id}.jhist", [*start_events, *attempt_events, end_event])


def test_page_agrees_with_advise():
    run = load_first_job("wordcount", {MAP_OPTIONS_KEY: "-Dgreeting='a & <b>'"})
    cluster = infer_cluster([run])
    advice = recommend_with_details(
        group_runs([run])[0], cluster, cluster, Objective(), create_search_strategy()
    )
    page = render_advice_page(run)
    assert parse_settings_blocks(page) == (advice.settings, advice.settings)
    assert ("Needs --allow" in find_texts(page, "//*[@id='settings']")[0]) == bool(
        advice.required_permissions
    )
    (tile, _) = find_texts(page, "//*[@class='tile']")
    assert f"{advice.baseline_runtime_s:.1f} smeasured" in tile
    assert f"{advice.predicted_runtime_s:.1f} ssimulated" in tile
    assert "{:.1f} s to {:.1f} s".format(*advice.predicted_range_s) in tile
    rows = find_texts(page, "//*[@id='changes']/*[@class='reason']")
    for row, reason in zip(rows, advice.reasons, strict=True):
        assert f"{reason.changes[0].before} → {reason.changes[0].after}" in row
        assert reason.why in row and f"{abs(reason.predicted_gain_s):.1f} s" in row


def test_no_secret_is_shown_and_a_masked_option_is_pointed_out():
    options = dict.fromkeys(
        (MAP_OPTIONS_KEY, "mapreduce.reduce.java.opts"), "-Ddb.password=hunter2"
    )
    run = load_first_job("wordcount", options, name="load --password hunter2")
    diagnostics = "java.sql.SQLException: password: hunter2 while processing row Smith"
    failed_attempt = run.attempts[0]._replace(state="FAILED", diagnostics=diagnostics)
    page = render_advice_page(replace(run, attempts=[failed_attempt, *run.attempts]))
    assert "hunter2" not in page and "Smith" not in page and "SQLException" in page
    assert any("password=<hidden>" in value for value in parse_settings_blocks(page)[0].values())
    assert "Put your own value back" in page


def test_skew_names_the_skewed_reducer_and_not_one_that_waited_for_the_maps():
    run = load_first_job("join")
    skewed = max(
        run.get_successful_attempts("reduce"),
        key=lambda task: task.counters["REDUCE_INPUT_RECORDS"],
    )
    light = next(task for task in run.get_successful_attempts("reduce") if task is not skewed)
    early = light._replace(start_ms=run.launch_ms)
    slow = skewed._replace(finish_ms=run.finish_ms + 1000)
    assert early.duration_s > slow.duration_s
    page = render_advice_page(replace(run, attempts=[*run.attempts, early, slow]))
    row = find_texts(page, "//*[@id='skew']//tr[td]")[1]
    assert f"Task {skewed.task} on" in row and f"{skewed.counters['REDUCE_INPUT_RECORDS']:,}" in row


def test_a_job_that_failed_on_an_invalid_setting_has_a_page(tmp_path):
    path = write_failed_job(tmp_path)
    write_job(tmp_path / "other", conf={"mapreduce.task.io.sort.mb": "lots"})
    (tmp_path / "other" / f"{JOB_ID}_conf.xml").rename(tmp_path / f"{JOB_ID}_conf.xml")
    page = render_history_page([str(path)], Objective(), None)
    assert "Cause: heap" in find_texts(page, "//*[@id='failures']")[0]
    assert "heap" in find_texts(page, "//*[@id='findings']")[0]
    assert "lots" in find_texts(page, "//*[@id='details']")[0]


def test_a_directory_is_ranked_with_its_failures(tmp_path):
    write_job(tmp_path, name="small")
    write_job(tmp_path, maps=40, job_id=f"{JOB_ID[:-1]}2", name="large")
    write_failed_job(tmp_path, 3)
    page = render_history_page([str(tmp_path)], Objective(), None)
    assert sorted(find_texts(page, "//td[@class='job']/b")) == ["broken", "large", "small"]
    assert find_texts(page, "//*[@id='attention']//summary/b")[0] == "Failed runs"
    assert "heap" in find_texts(page, "//*[@id='attention']//dd")[0]


@pytest.mark.slow
def test_every_sample_has_a_page(samples):
    paths = [
        path
        for path in samples.glob("history/*/*.jhist")
        if path.parent.name not in ("cs744-hive-tpcds", "eagle")
    ]
    assert paths
    expected = json.loads((samples / "expected.json").read_text())
    for path in paths:
        summary = expected[str(path.relative_to(samples))]
        if summary["state"]:
            assert summary["job_id"] in render_history_page([str(path)], Objective(), None)


@pytest.mark.slow
def test_the_command_writes_one_file_and_nothing_on_an_error(mrtune, tmp_path):
    history, output = write_job(tmp_path / "in"), tmp_path / "out/new/job.html"
    result = mrtune("report", history, "--output", output, "--json")
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout) == {
        "output": str(output),
        "bytes": output.stat().st_size,
    }
    written = output.read_bytes()
    history.write_bytes(history.read_bytes()[:-2000])
    result = mrtune("report", history, "--output", output)
    assert result.returncode == 7 and history.name in result.stderr
    assert os.listdir(output.parent) == ["job.html"] and output.read_bytes() == written


@pytest.mark.slow
@pytest.mark.parametrize(
    ("with_history", "unneeded_modules"),
    [(True, {"torch"}), (False, {"torch", "matplotlib", "tuner.advice.recommendation"})],
)
def test_command_loads_only_what_the_page_needs(mrtune, tmp_path, with_history, unneeded_modules):
    sources = [write_job(tmp_path)] if with_history else []
    result = mrtune("report", *sources, "--output", "-", env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "jinja2" in modules
    assert not modules & unneeded_modules
