"""Builds and reads reports without a browser."""

import shlex

from lxml import etree, html

from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tuner.advice.history_report import build_job_report
from tuner.advice.run_groups import group_runs
from tuner.engines.mapreduce.run_details import describe_run
from tuner.report.job_page import render_job_page
from tuner.report.models import JobReport, RunMetrics
from tuner.tuning.objective import Objective


def build_advice_report(*runs):
    """Return the report on `runs`, which are of one job, from their history alone."""
    (job,) = group_runs(runs)
    return build_job_report(job, Objective(), lambda job: infer_cluster(job.comparable_runs))


def render_advice_page(*runs):
    return render_job_page(build_advice_report(*runs))


def render_comparison_page(before, after, describe=describe_run):
    """Return the page of a tuned command whose two runs had the jobs `before` and `after`."""
    report = JobReport(
        id="0123456789ab",
        name="nightly",
        status="tuned",
        summary="",
        run_count=2,
        baseline=RunMetrics(sum(run.runtime_s for run in before), 200),
        best=RunMetrics(sum(run.runtime_s for run in after), 100),
        before=[describe(run) for run in before],
        after=[describe(run) for run in after],
    )
    return render_job_page(report)


def find_texts(page, xpath):
    """Return the text of each element at `xpath`, with whitespace normalized."""
    elements = html.fromstring(page).xpath(xpath)
    return [" ".join(element.text_content().split()) for element in elements]


def parse_settings_blocks(page):
    """Return the settings as a shell reads the -D block, and as Hadoop reads the XML block."""
    flags_block, xml_block = html.fromstring(page).xpath("//*[@id='settings']//pre")
    words = shlex.split(flags_block.text_content().replace("\\\n", ""))
    properties = etree.fromstring(f"<configuration>{xml_block.text_content()}</configuration>")
    return (
        dict(word.split("=", 1) for word in words[1::2]),
        {name.text: value.text for name, value in properties},
    )
