"""The real daemon under the unit's SystemCallFilter, which strace imitates without root."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.directories import REPOSITORY_ROOT
from tests.support.service_process import FakeCluster
from tests.support.stub_jobs import STUB_COMMAND, has_published_trial, parse_properties
from tests.support.waiting import wait_until

pytestmark = pytest.mark.server

MRTUNE = Path(sys.executable).with_name("mrtune")


def expand_system_calls(name):
    """Return the system calls in `name`, which is a single call or a group such as @chown."""
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    members = re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE)
    return set().union(*map(expand_system_calls, members))


@pytest.fixture(scope="module")
def strace_options():
    """Return the options that log every call that the unit forbids, and fail it with EPERM."""
    for program in ("strace", "systemd-analyze"):
        assert shutil.which(program), f"{program} is missing: `make test` installs it"
    unit = (REPOSITORY_ROOT / "deploy/mrtune.service").read_text()
    allowed_calls = set()
    for value in re.findall(r"^SystemCallFilter=(.*)", unit, re.MULTILINE):
        calls = set().union(*map(expand_system_calls, value.removeprefix("~").split()))
        allowed_calls = allowed_calls - calls if value.startswith("~") else allowed_calls | calls
    # The question mark lets a name belong to another architecture.
    forbidden_calls = "!" + ",".join(f"?{name}" for name in sorted(allowed_calls))
    return [
        "--follow-forks",
        "--seccomp-bpf",
        "--quiet=all",
        "--signal=none",
        f"--trace={forbidden_calls}",
        f"--inject={forbidden_calls}:error=EPERM",
    ]


def test_the_filter_refuses_the_call_that_broke_publishing(strace_options):
    script = "import os, tempfile; file = tempfile.TemporaryFile(); "
    script += "os.fchown(file.fileno(), os.getuid(), -1)"
    command = ["strace", *strace_options, sys.executable, "-c", script]

    result = subprocess.run(command, capture_output=True, text=True)

    assert "fchown(" in result.stderr and "PermissionError" in result.stderr


def test_the_daemon_makes_no_call_that_the_unit_forbids(strace_options, tmp_path, mrtune):
    published_directory = tmp_path / "published"
    report_path = tmp_path / "report/index.html"
    report_path.parent.mkdir()
    trace_path = tmp_path / "forbidden-calls.log"
    config_path = tmp_path / "mrtune.yaml"

    def run_stub_job():
        arguments = ["--name", "stub", "--folder", published_directory, "--", *STUB_COMMAND]
        environment = {"HADOOP_CONF_DIR": str(cluster.conf), "HADOOP_USER_NAME": "ann"}
        return parse_properties(mrtune("run", *arguments, env=environment).stdout)

    def wait_for(condition, description):
        def is_done():
            assert trace_path.read_text() == "", "the unit forbids these system calls"
            assert strace.poll() is None, "the daemon exited"
            return condition()

        wait_until(is_done, 300, description, interval_s=0.1)

    with FakeCluster(tmp_path).serve() as cluster:
        published_directory.mkdir(mode=0o755)
        for number in (1, 2):
            cluster.finish_job(number, age_s=300 - 100 * number, conf=run_stub_job())
        config_path.write_text(
            f"hadoop_conf_dir: {cluster.conf}\nlisten: 127.0.0.1:0\npoll_seconds: 0.2\n"
            f"published_folder: {published_directory}\nreport_folder: {report_path.parent}\n"
        )
        trace_path.touch()
        command = ["strace", *strace_options, f"--output={trace_path}"]
        command += [MRTUNE, "daemon", "--config", config_path]
        if os.geteuid() == 0:  # SQLite calls fchown as root only, which the service never is.
            command = ["unshare", "--map-user=1000", "--map-group=1000", *command]
        # The unit sets these.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        with psutil.Popen(command, env=environment) as strace:
            try:
                wait_for(lambda: has_published_trial(published_directory), "a trial is published")
                wait_for(report_path.exists, "the daemon writes the report")
            finally:
                if strace.poll() is None:
                    for daemon in strace.children():
                        daemon.terminate()
    assert (strace.returncode, trace_path.read_text()) == (0, "")
