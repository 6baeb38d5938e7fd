"""A command given settings reaches the cluster that it reaches without them."""

import os
import shlex
from contextlib import contextmanager

import pytest

from connectors.config.reader import load_site_conf
from connectors.config.writer import render_site_xml
from connectors.injection import conf_directory
from connectors.injection.conf_directory import resolve_conf_directory
from connectors.injection.inject import inject_settings, load_command_site
from simulator.errors import ConfigurationError, NoJobError
from tests.support.edge_node import TUNED_SETTINGS, EdgeNode

USE_A = {"HADOOP_CONF_DIR": "@a"}
EXPORT_A = "export HADOOP_CONF_DIR=@a\n"
EXPORT_B = "export HADOOP_CONF_DIR=@b\n"
DEFAULT_TO_B = "export HADOOP_CONF_DIR=${HADOOP_CONF_DIR:-@b}\n"
VENDOR_HIVE = {
    "hive/conf/hive-env.sh": (
        'export HADOOP_CONF_DIR="${HADOOP_CONF_DIR:-$(dirname "${BASH_SOURCE[0]}")}"\n'
    ),
    "hive/conf/core-site.xml": render_site_xml({"fs.defaultFS": "hdfs://hive"}).decode(),
    "hive/conf/mapred-site.xml": render_site_xml({}).decode(),
    "hive/conf/log4j.properties": "",
}
TEZ_BY_DEFAULT = {
    "hive/conf/hive-site.xml": render_site_xml({"hive.execution.engine": "tez"}).decode()
}
MIXED_SCRIPT = "sh -c 'hadoop jar x; yarn jar x; hive -f query.sql'"

# Name: (variables and files, command, its output on Hadoop 3, its output on Hadoop 2).
APPLIED_CASES = {
    "default": ({}, "hadoop jar x", "default tuned", "default tuned"),
    "variable": (USE_A, "yarn jar x", "a tuned", "a tuned"),
    "option": (USE_A, "yarn --config b jar x", "b tuned", "b tuned"),
    "option in a script": (
        USE_A,
        "sh -c 'yarn --config b jar x; yarn jar x'",
        "b,a tuned",
        "b,a tuned",
    ),
    "yarn variable": ({**USE_A, "YARN_CONF_DIR": "@b"}, "yarn jar x", "b tuned", "a tuned"),
    "yarn variable alone": ({"YARN_CONF_DIR": "@b"}, "yarn jar x", "b tuned", "default tuned"),
    "yarn variable and hadoop": (
        {**USE_A, "YARN_CONF_DIR": "@b"},
        "hadoop jar x",
        "a tuned",
        "a tuned",
    ),
    "yarn variable over option": (
        {"YARN_CONF_DIR": "@a"},
        "yarn --config b jar x",
        "a tuned",
        "b tuned",
    ),
    "both variables in a script": (
        {**USE_A, "YARN_CONF_DIR": "@a"},
        "sh -c 'yarn jar x; hadoop jar x'",
        "a tuned,a tuned",
        "a tuned,a tuned",
    ),
    "hadoop-env.sh names its own": (
        {**USE_A, "a/hadoop-env.sh": EXPORT_A},
        "mapred job x",
        "a tuned",
        "a tuned",
    ),
    "hadoop-env.sh names another": (
        {**USE_A, "a/hadoop-env.sh": EXPORT_B, "b/hadoop-env.sh": "echo never sourced"},
        "hadoop jar x",
        "b tuned",
        "b tuned",
    ),
    "hadoop-env.sh computes another": (
        {"etc/hadoop/hadoop-env.sh": ". @other.sh", "other.sh": "x=@b; HADOOP_CONF_DIR=$x"},
        "sh -c 'hadoop jar x'",
        "b tuned",
        "b tuned",
    ),
    "yarn-env.sh names its own": (
        {**USE_A, "a/yarn-env.sh": "export YARN_CONF_DIR=@a"},
        "yarn jar x",
        "a tuned",
        "a tuned",
    ),
    "home with conf": (
        {
            "HADOOP_HOME": "@old",
            "HADOOP_COMMON_HOME": "@hadoop/run",
            "HADOOP_LIBEXEC_DIR": "@hadoop/run/libexec",
            "old/conf/hadoop-env.sh": "",
            "old/conf/log4j.properties": "",
            "old/conf/core-site.xml": render_site_xml({"fs.defaultFS": "hdfs://old"}).decode(),
        },
        "hadoop jar x",
        "old tuned",
        "default tuned",
    ),
    "default in the user's file": (
        {"home/.hadoop-env": "HADOOP_CONF_DIR=${HADOOP_CONF_DIR:-@b}"},
        "hadoop jar x",
        "default tuned",
        "default tuned",
    ),
    "default in hive-env.sh": (
        {"hive/conf/hive-env.sh": DEFAULT_TO_B},
        "hive -e x",
        "b tuned",
        "b tuned",
    ),
    "hive's own site files": (VENDOR_HIVE, "hive -e x", "hive tuned", "hive tuned"),
    "hive's own site files over the variable": (
        {**USE_A, **VENDOR_HIVE},
        "hive -e x",
        "hive tuned",
        "hive tuned",
    ),
    "hive's own site files by option": (USE_A, "hive --config b -e x", "b tuned", "b tuned"),
    "hadoop beside a vendor's hive": (
        VENDOR_HIVE,
        "sh -c 'hadoop jar x'",
        "default tuned",
        "default tuned",
    ),
    "directory first on the classpath": (
        {**USE_A, "HADOOP_CLASSPATH": "x.jar:@a/"},
        "hive -e x",
        "a tuned",
        "a tuned",
    ),
    "launcher by its path, and an optional file": (
        {"job": "[ ! -f ~/.job ] || . ~/.job\n@hadoop/run/bin/hadoop jar x"},
        "sh job",
        "default tuned",
        "default tuned",
    ),
    "hive on mapreduce": (
        USE_A,
        MIXED_SCRIPT,
        "a tuned,a tuned,a tuned",
        "a tuned,a tuned,a tuned",
    ),
    "hive on tez by default": (
        {**USE_A, **TEZ_BY_DEFAULT},
        MIXED_SCRIPT,
        "a tuned,a tuned,a",
        "a tuned,a tuned,a",
    ),
    "hive on tez by query": (
        {**USE_A, "YARN_CONF_DIR": "@a", "query.sql": "SET hive.execution.engine = tez;"},
        MIXED_SCRIPT,
        "a tuned,a tuned,a",
        "a tuned,a tuned,a",
    ),
    "hive switched to mapreduce": (
        {**USE_A, **TEZ_BY_DEFAULT},
        "hive --hiveconf hive.execution.engine=mr -e x",
        "a tuned",
        "a tuned",
    ),
    "spark in a script": (
        {**USE_A, "spark-submit": '#!/bin/sh\nCLASSPATH=$HADOOP_CONF_DIR "$JAVA_HOME/bin/java"'},
        "sh -c './spark-submit; hadoop jar x'",
        "a,a tuned",
        "a,a tuned",
    ),
}
# Name: (variables and files, command, its cluster on Hadoop 3, the cause in the error).
REFUSED_CASES = {
    "user's env file": ({**USE_A, "home/.hadoop-env": EXPORT_A}, "yarn jar x", "a", ".hadoop-env"),
    "user's rc file": (
        {**USE_A, "home/.hadooprc": EXPORT_B},
        "sh -c 'hadoop jar x'",
        "b",
        ".hadooprc",
    ),
    "hive-env.sh": ({**USE_A, "hive/conf/hive-env.sh": EXPORT_B}, "hive -e x", "b", "hive-env.sh"),
    "hive-env.sh by option": (
        {**USE_A, "c/hive-env.sh": "HADOOP_CONF_DIR=@a"},
        "hive --config c -e x",
        "a",
        "c/hive-env.sh",
    ),
    "shell profile": (
        {**USE_A, "a/shellprofile.d/site.sh": EXPORT_A},
        "hadoop jar x",
        "a",
        "/a/shellprofile.d/site.sh",
    ),
    "mapred-env.sh": ({**USE_A, "a/mapred-env.sh": EXPORT_B}, "mapred job x", "b", "mapred-env.sh"),
    "script's own default": (
        {"job.sh": DEFAULT_TO_B + "hadoop jar x"},
        "sh job.sh",
        "b",
        "script uses HADOOP_CONF_DIR",
    ),
    **{
        name: (
            {**files, "lib/defaults": f"#!/bin/sh\n{DEFAULT_TO_B}{step}"},
            command,
            "b",
            "script uses HADOOP_CONF_DIR",
        )
        for name, files, step, command in (
            ("sourced file", {"job": ". lib/defaults; hadoop jar x"}, "", "sh job"),
            (
                "sourced file beside the script",
                {"bin/job": '. "$(dirname "$0")/../lib/defaults"\nhadoop jar x'},
                "",
                "sh bin/job",
            ),
            ("called script", {"job": "lib/defaults"}, "hadoop jar x", "sh job"),
            ("script after options", {}, "hadoop jar x", "nice -n 5 lib/defaults"),
        )
    },
    "sourced file with a computed name": (
        {"job": "stage=prod; . ./$stage.env; hadoop jar x", "prod.env": DEFAULT_TO_B},
        "sh job",
        "b",
        "sources ./.stage.env",
    ),
    "path derived from the variable": (
        {**USE_A, "job": "hadoop --config $HADOOP_CONF_DIR/../b jar x"},
        "sh job",
        "b",
        "derives another path",
    ),
    "hive's default in a script": (
        {"hive/conf/hive-env.sh": DEFAULT_TO_B},
        "sh -c 'hive -e x'",
        "b",
        "`hive` uses",
    ),
    "another directory first on the classpath": (
        {**USE_A, "HADOOP_CLASSPATH": "@b", "HADOOP_USER_CLASSPATH_FIRST": "true"},
        "hadoop jar x",
        "b",
        "b/mapred-site.xml comes first",
    ),
}


@contextmanager
def prepare_command(command):
    directory = resolve_conf_directory(command, os.environ)
    site = load_command_site(command)
    with inject_settings(site, command, TUNED_SETTINGS, "mrtune-tag", directory) as prepared:
        yield prepared


@pytest.fixture
def node(tmp_path, monkeypatch):
    return EdgeNode(tmp_path, monkeypatch)


@pytest.mark.parametrize("version", ["3.4.3", "2.10.2"])
@pytest.mark.parametrize("case", APPLIED_CASES)
def test_command_keeps_its_cluster_and_its_output(tmp_path, monkeypatch, case, version):
    entries, line, hadoop_3_output, hadoop_2_output = APPLIED_CASES[case]
    node = EdgeNode(tmp_path, monkeypatch, version)
    node.configure(entries)
    plain_output, plain_errors = node.run_command(shlex.split(line))

    with prepare_command(shlex.split(line)) as prepared:
        output, errors = node.run_command(prepared.command, prepared.variables)

    expected = hadoop_3_output if version == "3.4.3" else hadoop_2_output
    assert ",".join(output.splitlines()) == expected
    assert (output.replace(" tuned", ""), errors) == (plain_output, plain_errors)
    assert not prepared.bypasses


@pytest.mark.parametrize("case", REFUSED_CASES)
def test_command_that_cannot_take_settings_is_refused_with_the_cause(node, case):
    entries, line, cluster, cause = REFUSED_CASES[case]
    node.configure(entries)
    command = shlex.split(line)
    assert node.run_command(command)[0] == f"{cluster}\n"
    with pytest.raises(ConfigurationError, match=cause), prepare_command(command):
        pass


@pytest.mark.parametrize(
    ("entries", "step", "expected_output", "cause"),
    [
        ({"hive/conf/hive-env.sh": EXPORT_A}, "hive -e x", "a", "hive-env.sh"),
        (VENDOR_HIVE, "hive -e x", "hive", "first on its classpath"),
        ({"YARN_CONF_DIR": "@b"}, "yarn jar x", "b", "YARN_CONF_DIR"),
        ({}, EXPORT_A + "hadoop jar x", "a", "the script overrides"),
        ({}, f"main() {{\n  {EXPORT_A}  hadoop jar x\n}}\nmain", "a", "the script overrides"),
        ({}, "env HADOOP_CONF_DIR=@a hadoop jar x", "a", "the script overrides"),
    ],
)
def test_step_of_a_script_that_misses_the_settings_is_named(
    node, entries, step, expected_output, cause
):
    node.configure({**USE_A, **entries, "job.sh": f"#!/bin/sh\nhadoop jar x\n{step}\n"})
    with prepare_command(["./job.sh"]) as prepared:
        output, _ = node.run_command(prepared.command, prepared.variables)
    assert output.splitlines() == ["a tuned", expected_output]
    (bypass,) = prepared.bypasses
    assert cause in bypass.cause and "not applied" in bypass.cause


def test_script_with_another_hadoop_home_is_refused(node):
    node.add_cluster(node.root / "other/etc/hadoop", "other")
    node.configure({"job.sh": "export HADOOP_HOME=@other\nhadoop jar x"})
    with pytest.raises(ConfigurationError, match="HADOOP_HOME"), prepare_command(["sh", "job.sh"]):
        pass


@pytest.mark.parametrize(
    ("entries", "line", "engine"),
    [
        (TEZ_BY_DEFAULT, "hive -e x", "Tez"),
        ({"hive/lib/hive-exec-4.1.0.jar": ""}, "hive -e x", "Tez"),
        ({"query.hql": "select 1; set hive.execution.engine=spark;"}, "hive -f query.hql", "Spark"),
        ({}, "pig -x tez job.pig", "Tez"),
        ({"PIG_CONF_DIR": "@pig", "pig/pig.properties": "exectype=tez"}, "pig job.pig", "Tez"),
        ({}, "spark-submit app.py", "Spark"),
    ],
)
def test_front_end_on_another_engine_gets_no_settings(node, entries, line, engine):
    node.configure({**USE_A, **entries})
    with pytest.raises(NoJobError, match=engine), prepare_command(shlex.split(line)):
        pass


def test_environment_script_that_cannot_redirect_is_not_evaluated(node):
    node.configure({**USE_A, "a/hadoop-env.sh": "# HADOOP_CONF_DIR=/x\ntouch @sourced"})
    with prepare_command(["hadoop", "jar", "x"]):
        assert not (node.root / "sourced").exists()


@pytest.mark.parametrize(("statement", "cause"), [("exit", "exits"), ("exec sleep 5", "over")])
def test_environment_script_without_a_result_is_named(node, monkeypatch, statement, cause):
    monkeypatch.setattr(conf_directory, "_SCRIPT_TIMEOUT_S", 0.3 if cause == "over" else 60)
    node.configure({**USE_A, "a/hadoop-env.sh": EXPORT_B + statement})
    with pytest.raises(ConfigurationError, match=f"hadoop-env.sh selects: .*{cause}"):
        load_command_site(["hadoop", "jar", "x"])


def test_commands_that_launch_nothing_read_the_named_directory_itself(node):
    node.configure({**USE_A, "a/hadoop-env.sh": EXPORT_B})
    assert load_site_conf().directory == node.root / "a"
