"""Sandboxes of other releases, and Hive, Pig and Sqoop on them."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from connectors import sandbox
from tests.support.directories import CACHE_DIRECTORY

# As their own launchers do, these start a main class through `hadoop jar`.
LAUNCHERS = {
    "hive": ("hive-cli", "org.apache.hadoop.hive.cli.CliDriver"),
    "hiveserver2": ("hive-service-2", "org.apache.hive.service.server.HiveServer2"),
    "beeline": ("hive-beeline", "org.apache.hive.beeline.BeeLine"),
    "pig": ("pig", ""),
    "sqoop": ("sqoop", "org.apache.sqoop.Sqoop"),
}
LAUNCHER = """\
#!/bin/sh
export HADOOP_HOME="$(dirname "$(dirname "$(command -v hadoop)")")"
export HADOOP_CLASSPATH="{directory}:{jars}/*:." HADOOP_CLIENT_OPTS=-XX:TieredStopAtLevel=1
exec hadoop jar {jar} {main} "$@"
"""


@pytest.fixture(scope="session")
def start_sandbox(tmp_path_factory):
    """Return a context manager that points this process's environment at a new sandbox."""

    @contextmanager
    def run_sandbox(hadoop, scheduler="capacity"):
        with pytest.MonkeyPatch.context() as patch:
            home = str(tmp_path_factory.mktemp("sandbox"))
            patch.setenv("MRTUNE_HOME", home)
            try:
                sandbox.start_sandbox(hadoop=hadoop, scheduler=scheduler)
                environment = sandbox.get_environment()
                for name, value in environment.items():
                    patch.setenv(name, value)
                yield environment
            finally:
                patch.setenv("MRTUNE_HOME", home)
                sandbox.stop_sandbox()

    return run_sandbox


@pytest.fixture(scope="session")
def front_ends(tmp_path_factory):
    """Return a directory of launchers, which is also first on their classpath."""
    directory = tmp_path_factory.mktemp("front-ends")
    jars = CACHE_DIRECTORY / "front-ends"
    if not (jars / "pom.xml").exists():
        pytest.fail("run scripts/install-exhaustive.sh first")
    for program, (name, main) in LAUNCHERS.items():
        (jar,) = jars.glob(f"{name}*.jar")
        script = LAUNCHER.format(directory=directory, jars=jars, jar=jar, main=main)
        (directory / program).write_text(script)
        (directory / program).chmod(0o755)
    return directory


@pytest.fixture(autouse=True)
def in_sandbox(cluster, private_state, monkeypatch):
    """Use the module's `cluster`, with a separate state directory for each test."""
    monkeypatch.setenv("HADOOP_CONF_DIR", cluster["HADOOP_CONF_DIR"])


@pytest.fixture
def small_files(tmp_path):
    """Return an HDFS directory of six small files, on which the default settings are slow."""
    directory = tmp_path / "text"
    directory.mkdir()
    for number in range(6):
        (directory / f"part{number}").write_text("to be or not to be\n" * (number + 1))
    source = f"/text-{os.urandom(4).hex()}"
    subprocess.run(["hadoop", "fs", "-put", directory, source], check=True)
    return source
