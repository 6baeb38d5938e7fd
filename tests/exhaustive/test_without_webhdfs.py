"""A NameNode whose WebHDFS really is switched off, as only Hadoop 2 allows."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from connectors import sandbox
from connectors.config.writer import render_site_xml
from connectors.config.xml_parser import read_xml
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive


def set_webhdfs_enabled(directory, value):
    file = Path(directory, "hdfs-site.xml")
    file.write_bytes(render_site_xml({"dfs.webhdfs.enabled": value}, read_xml(file)))


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox("2.10") as environment:
        namenode = psutil.Process(sandbox.get_status().daemons["namenode"])
        command = namenode.cmdline()
        variables = namenode.environ()
        namenode.terminate()
        namenode.wait()
        set_webhdfs_enabled(environment["HADOOP_CONF_DIR"], "false")
        subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL)  # `down` ends it
        put = ["hadoop", "fs", "-put", "-f", __file__, "/ready"]
        wait_until(lambda: subprocess.run(put).returncode == 0, 180, "the NameNode restarts")
        yield environment


def test_tune_works_through_pydoop_and_still_cleans_up_after_a_signal(small_files):
    job = ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"], "wordcount"]
    command = [Path(sys.executable).with_name("mrtune"), "tune", "--", *job]
    with subprocess.Popen(
        [*command, f"{small_files}/part0", "{output}"], stderr=subprocess.PIPE, text=True
    ) as tuning:
        stderr = ""
        while "(measured)" not in stderr and (line := tuning.stderr.readline()):
            stderr += line
        tuning.send_signal(signal.SIGINT)
        stderr += tuning.stderr.read()

    assert tuning.returncode == 130 and "(measured)" in stderr, stderr
    assert "Exception" not in stderr
    assert subprocess.check_output(["hadoop", "fs", "-ls", ".mrtune"]) == b""


def test_a_client_whose_site_files_enable_webhdfs_gets_the_cause_and_the_fix(
    cluster, mrtune, tmp_path
):
    for file in Path(cluster["HADOOP_CONF_DIR"]).iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    set_webhdfs_enabled(tmp_path, "true")

    result = mrtune("inspect", "hdfs:///tmp", env={"HADOOP_CONF_DIR": str(tmp_path)})

    assert result.returncode == 4
    assert "dfs.webhdfs.enabled" in result.stderr and "pydoop" in result.stderr
