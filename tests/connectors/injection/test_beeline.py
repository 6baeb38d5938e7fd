"""Against a fake beeline. tests/exhaustive runs the real one, with HiveServer2."""

import json
import sys

import pytest

from connectors.injection.beeline import add_hiveconf_options
from connectors.injection.command import redact_command_secrets
from simulator.errors import NoJobError

FAKE_BEELINE = """\
import json, sys
json.dump(sys.argv[1:], open(sys.argv[0] + ".probe_arguments", "w"))
for argument in [] if "jdbc:hive2://down" in sys.argv else sys.argv:
    if argument.startswith("set mapreduce.map.") and "=" in argument:
        print(argument.removeprefix("set "))
    if argument == "set hive.execution.engine":
        print("hive.execution.engine=" + ("tez" if "jdbc:hive2://tez" in sys.argv else "mr"))
"""
SETTINGS = {"mapreduce.map.java.opts": "-Xmx1g -Da=b", "mapreduce.task.io.sort.mb": "12"}


@pytest.fixture
def beeline(tmp_path):
    program = tmp_path / "beeline"
    program.write_text(f"#!{sys.executable} -S\n{FAKE_BEELINE}")
    program.chmod(0o755)
    return program


def test_only_keys_that_the_server_accepts_are_added(beeline, caplog):
    edited = add_hiveconf_options([str(beeline), "-f", "load.sql"], SETTINGS)
    assert edited[1:] == ["--hiveconf", "mapreduce.map.java.opts=-Xmx1g -Da=b", "-f", "load.sql"]
    assert "mapreduce.task.io.sort.mb" in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [
        ["-u", "jdbc:hive2://down"],
        ["--hiveconf", "mapreduce.map.java.opts=-Xmx2g"],
        ["-u", "jdbc:hive2://server/db;ssl=true?a=b;mapreduce.map.java.opts=-Xmx2g#day=1"],
        ["--hiveconf=mapred.map.child.java.opts=-Xmx2g"],
    ],
)
def test_command_is_unchanged_without_a_server_or_with_the_users_own_value(beeline, arguments):
    assert add_hiveconf_options([str(beeline), *arguments], SETTINGS)[1:] == arguments


@pytest.mark.parametrize(
    "query_arguments",
    [
        ["-e", "drop table t", "drop table u"],
        ["-e", "-- a comment\ndrop table t"],
        ["-f", "drop.sql", "-i", "drop-first.sql"],
        ["-fdrop.sql"],
        ["--f", "drop.sql"],
    ],
)
def test_probe_session_never_runs_the_users_queries(beeline, query_arguments):
    url = "jdbc:hive2://server/sales;initFile=drop.sql;ssl=true"
    add_hiveconf_options([str(beeline), "-u", url, *query_arguments, "-n", "ann"], SETTINGS)
    probe_arguments = json.loads(beeline.with_suffix(".probe_arguments").read_text())
    assert probe_arguments[:4] == ["-u", "jdbc:hive2://server/sales;ssl=true", "-n", "ann"]
    assert "drop" not in " ".join(probe_arguments)


def test_a_password_joined_to_its_option_is_hidden():
    assert "hunter2" not in redact_command_secrets("Login hunter2 failed", ["beeline", "-phunter2"])


def test_server_on_tez_gets_no_settings_unless_the_query_chooses_its_engine(beeline):
    command = [str(beeline), "-u", "jdbc:hive2://tez"]
    with pytest.raises(NoJobError, match="Tez"):
        add_hiveconf_options(command, SETTINGS)
    assert "--hiveconf" in add_hiveconf_options(command, SETTINGS, check_engine=False)
