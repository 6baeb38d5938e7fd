"""Tiny jobs on real Hadoop."""

import os
import shutil
import signal
import subprocess
import threading
import uuid
import zipfile
from pathlib import Path

import pytest

from connectors.config.reader import load_site_conf
from connectors.hdfs import Hdfs
from connectors.http import client
from connectors.launch import OutputDirectory, launch_command, substitute_output
from connectors.yarn import Yarn
from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s
from tests.support.waiting import wait_until

pytestmark = pytest.mark.sandbox

FAST_SETTINGS = {
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
    "yarn.app.mapreduce.am.command-opts": "-Xmx512m -XX:TieredStopAtLevel=1",
    "mapreduce.job.ubertask.enable": "true",
    "mapreduce.job.maps": "1",
    "mapreduce.client.completion.pollinterval": "200",
}
SORT_MB = "mapreduce.task.io.sort.mb"
SORT_FACTOR = "mapreduce.task.io.sort.factor"
USERS_PROPERTIES = f"""
<property><name>io.sort.mb</name><value>77</value></property>
<property><name>{SORT_FACTOR}</name><value>13</value><final>true</final></property>
<property><name>mapreduce.job.tags</name><value>nightly</value></property>
</configuration>"""
PLAIN_MAIN = """
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.SequenceFile.CompressionType;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.SequenceFileOutputFormat;

public class Plain {
    public static void main(String[] args) throws Exception {
        if (args.length != 2) System.exit(2);
        Job job = Job.getInstance();
        job.setNumReduceTasks(1);
        job.setOutputFormatClass(SequenceFileOutputFormat.class);
        FileInputFormat.addInputPath(job, new Path(args[0]));
        SequenceFileOutputFormat.setOutputPath(job, new Path(args[1]));
        SequenceFileOutputFormat.setCompressOutput(job, true);
        SequenceFileOutputFormat.setOutputCompressionType(job, CompressionType.BLOCK);
        job.submit();
    }
}
"""
ECHO_MAIN = """
public class Echo {
    public static void main(String[] args) {
        String sort = new org.apache.hadoop.mapred.JobConf().get("mapreduce.task.io.sort.mb");
        System.out.println(java.util.Arrays.toString(args) + " " + sort);
    }
}
"""


@pytest.fixture
def site(sandbox, tmp_path, monkeypatch):
    """The sandbox, with a user's own settings in the file that loads last."""
    conf_directory = shutil.copytree(sandbox["HADOOP_CONF_DIR"], tmp_path / "conf")
    yarn_site = conf_directory / "yarn-site.xml"
    yarn_site.write_text(yarn_site.read_text().replace("</configuration>", USERS_PROPERTIES))
    for name, value in {**sandbox, "HADOOP_CONF_DIR": str(conf_directory)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return load_site_conf()


@pytest.fixture
def tag():
    return f"mrtune-{uuid.uuid4().hex}"


@pytest.fixture
def input_uri(tmp_path):
    (tmp_path / "input.txt").write_text("".join(f"line {n}\n" for n in range(300)))
    return (tmp_path / "input.txt").as_uri()


def test_settings_reach_a_plain_driver_that_submits_and_exits(site, tag, input_uri):
    Path("Plain.java").write_text(PLAIN_MAIN)
    classpath = subprocess.check_output(["hadoop", "classpath"], text=True).strip()
    subprocess.run(["javac", "-proc:none", "-cp", classpath, "Plain.java"], check=True)
    jar = shutil.make_archive("plain", "zip", ".", "Plain.class")
    settings = {**FAST_SETTINGS, SORT_MB: "12", SORT_FACTOR: "50", "mapreduce.job.reduces": "3"}
    output_directory = OutputDirectory(site, None, tag)
    with output_directory.allocate_path() as output:
        command = substitute_output(["hadoop", "jar", jar, "Plain", input_uri, "{output}"], output)
        result = launch_command(site, command, settings, tag)
        assert result.succeeded, result.tail
        assert output_directory.compute_digest(output).records == 300
    (job,) = result.jobs
    assert (job.conf[SORT_MB], job.conf[SORT_FACTOR], job.reduces) == ("12", "13", 1)
    # YARN also counts the ApplicationMaster's startup and its idle seconds after the job.
    assert (
        0
        < compute_memory_gb_s(job)
        < Yarn(site).fetch_application(job.job_id).memory_seconds / 1024
    )
    assert job.pinned[SORT_FACTOR] == "final"
    for job_tag in ("nightly", tag):
        assert job.job_id in [app.job_id for app in Yarn(site).list_applications(job_tag)]
    with pytest.raises(client.NotFoundError):
        Hdfs(site).list(output_directory.path)


def test_settings_reach_a_streaming_job_through_a_wrapper_script(site, tag, input_uri):
    Path("nightly.sh").write_text(
        "mapred streaming -D mapreduce.job.tags=own -D mapreduce.job.reduces=0"
        " -D mapreduce.output.fileoutputformat.compress=true"
        " -D mapreduce.output.fileoutputformat.compress.codec"
        "=org.apache.hadoop.io.compress.Lz4Codec"
        ' -input "$1" -output "$2" -mapper cat'
    )
    options = "-Xmx300m -Dquoted='a<b&c'"
    output_directory = OutputDirectory(site, "/tmp/scratch", tag)
    with output_directory.allocate_path() as output:
        settings = {**FAST_SETTINGS, SORT_MB: "12", "mapreduce.reduce.java.opts": options}
        result = launch_command(site, ["sh", "nightly.sh", input_uri, output], settings, tag)
        assert result.succeeded, result.tail
        assert output_directory.compute_digest(output).records == 300
    (job,) = result.jobs  # found by the client's log, as the script's tags replace the launch's
    assert (job.conf[SORT_MB], job.conf["mapreduce.reduce.java.opts"]) == ("12", options)
    assert job.job_id in [app.job_id for app in Yarn(site).list_applications("own")]


def test_interrupt_kills_the_launched_job(site, tag, input_uri, request):
    # A test run in the background inherits an ignored SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    yarn = Yarn(site)

    def interrupt_once_submitted():
        wait_until(lambda: yarn.list_applications(tag))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_submitted, daemon=True).start()
    with (
        pytest.raises(KeyboardInterrupt),
        OutputDirectory(site, None, tag).allocate_path() as output,
    ):
        command = ["mapred", "streaming", "-D", "mapreduce.job.tags=own", "-input", input_uri]
        launch_command(
            site, [*command, "-output", output, "-mapper", "sleep 100"], FAST_SETTINGS, tag
        )
    (killed,) = yarn.list_applications(tag)
    assert killed.state == "KILLED"
    assert killed.id in [app.id for app in yarn.list_applications("own")]


def test_jar_with_a_main_class_gets_its_own_arguments_and_the_settings(site, tag):
    Path("Echo.java").write_text(ECHO_MAIN)
    classpath = subprocess.check_output(["hadoop", "classpath"], text=True).strip()
    subprocess.run(["javac", "-proc:none", "-cp", classpath, "Echo.java"], check=True)
    with zipfile.ZipFile("echo.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Main-Class: Echo\n")
        jar.write("Echo.class")
    result = launch_command(site, ["hadoop", "jar", "echo.jar", "in", "out"], {SORT_MB: "12"}, tag)
    assert "[in, out] 12" in result.tail.splitlines()
