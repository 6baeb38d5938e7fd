"""An edge node with the sandbox's launcher scripts, a fake JVM, and several clusters' files."""

import os
import subprocess

from connectors.config.writer import write_settings
from connectors.sandbox.distribution import Distribution
from connectors.sandbox.java import Java
from connectors.sandbox.layout import Layout
from connectors.sandbox.shims import write_shims

TUNED_SETTINGS = {"mapreduce.map.java.opts": "-XX:+UseSerialGC"}

# Prints the cluster in the first core-site.xml on its classpath, and whether the first
# mapred-site.xml has the settings.
_FAKE_JAVA = """\
#!/bin/sh
find_resource() {
    IFS=:
    for entry in $CLASSPATH; do [ ! -f "$entry/$1" ] || { echo "$entry/$1"; break; }; done
}
printf '%s' "$(sed -n 's,.*hdfs://\\([a-z]*\\).*,\\1,p' "$(find_resource core-site.xml)")"
! grep -qs UseSerialGC "$(find_resource mapred-site.xml)" || printf ' tuned'
echo
"""
# Like Hive's launcher, it sources hive-env.sh, and puts its own directory first on the classpath.
_FAKE_HIVE = """\
#!/usr/bin/env bash
if [ "$1" = --config ]; then HIVE_CONF_DIR=$2; shift 2; fi
export HIVE_CONF_DIR=${HIVE_CONF_DIR:-$(dirname "$(dirname "$0")")/conf}
[ ! -f "$HIVE_CONF_DIR/hive-env.sh" ] || . "$HIVE_CONF_DIR/hive-env.sh"
export HADOOP_USER_CLASSPATH_FIRST=true HADOOP_CLASSPATH=$HIVE_CONF_DIR:$HADOOP_CLASSPATH
exec hadoop jar hive-cli.jar org.apache.hadoop.hive.cli.CliDriver "$@"
"""
_INHERITED_PREFIXES = ("HADOOP_", "YARN_", "HIVE_", "PIG_", "SPARK_", "SQOOP_")


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


class EdgeNode:
    """The directories `a` and `b`, and Hadoop's default, are of different clusters."""

    def __init__(self, root, monkeypatch, hadoop_version="3.4.3"):
        self.root = root
        self._monkeypatch = monkeypatch
        for name in list(os.environ):
            if name.startswith(_INHERITED_PREFIXES):
                monkeypatch.delenv(name)
        write_program(root / "java/bin/java", _FAKE_JAVA)
        self.hadoop_home = self.install_hadoop(hadoop_version)
        self.install_hive()
        self.default_directory = self.hadoop_home / "etc/hadoop"
        self.add_cluster(self.default_directory.resolve(), "default")
        for name in ("a", "b"):
            self.add_cluster(root / name, name)
        (root / "hive/conf").mkdir()
        (root / "home").mkdir()
        monkeypatch.setenv("HOME", str(root / "home"))
        monkeypatch.setenv("JAVA_HOME", str(root / "java"))
        monkeypatch.setenv("PATH", f"{self.hadoop_home}/bin:{root}/hive/bin:/usr/bin:/bin")
        monkeypatch.chdir(root)

    def install_hadoop(self, version):
        layout = Layout(self.root / "hadoop")
        layout.bin.mkdir(parents=True)
        jar = self.root / "unused.jar"
        write_shims(layout, Distribution(Java(self.root / "java", 8), [], jar, jar, version))
        return layout.run

    def install_hive(self):
        write_program(self.root / "hive/bin/hive", _FAKE_HIVE)

    def add_cluster(self, directory, name):
        directory.mkdir(parents=True, exist_ok=True)
        write_settings(directory / "core-site.xml", {"fs.defaultFS": f"hdfs://{name}.invalid"})
        write_settings(directory / "mapred-site.xml", {})
        (directory / "log4j.properties").touch()

    def configure(self, entries):
        """Set each variable and write each file in `entries`. `@` stands for the root directory."""
        for name, value in entries.items():
            value = value.replace("@", f"{self.root}/")
            if name.isupper():
                self._monkeypatch.setenv(name, value)
            else:
                base = self.hadoop_home if name.startswith("etc/") else self.root
                write_program(base / name, value)

    def run_command(self, command, variables=None):
        """Return the standard output and standard error of `command`."""
        environment = {**os.environ, **(variables or {})}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        return result.stdout, result.stderr
