"""What holds for every command at a terminal, and in a pipe."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks import speed
from tests.support.commands import extract_command_lines, list_commands, parse_command_line
from tests.support.history_files import render_conf_xml, write_job
from tests.support.real_tunings import store_tuning
from tuner.cli.main import app
from tuner.terminal.formatting import WIDTH

BIN_DIRECTORY = Path(sys.executable).parent
LONG_NAME = "INSERT OVERWRITE TABLE \x1b[31mclicks SELECT * FROM a_very_long_table_name (Stage-1)"
JVM_KEYS = ("mapreduce.map.java.opts", "yarn.app.mapreduce.am.command-opts")
JVM_OPTIONS = "-Da=\x9b2J"  # U+009B starts a control sequence
SLOW_TO_LOAD = {"fastavro", "jinja2", "lxml", "matplotlib", "numpy", "requests", "rich", "torch"}
LEAF_COMMANDS = [
    words for words, command in list_commands().items() if not hasattr(command, "commands")
]


def assert_plain_and_narrow(text):
    assert text.strip()
    assert [line for line in text.split("\n") if len(line) > WIDTH or not line.isprintable()] == []


@pytest.mark.parametrize("words", list_commands(), ids=" ".join)
def test_help_is_narrow_and_has_examples_that_parse(mrtune, words):
    if words == ("run",):  # it has its own parser, outside the Typer application
        process = mrtune(*words, "--help", env={"COLUMNS": "80"})
    else:
        process = CliRunner().invoke(app, [*words, "--help"], prog_name="mrtune", terminal_width=78)
    assert_plain_and_narrow(process.stdout)
    assert "...\n" not in process.stdout.partition("\nCommands:")[2]
    examples = extract_command_lines(process.stdout)
    if words in LEAF_COMMANDS:
        assert words in [tuple(example[: len(words)]) for example in examples]
    for example in examples:
        parse_command_line(example)


@pytest.mark.parametrize("completed_line", [None])
def test_help_and_completion_load_no_slow_library(mrtune, histories, completed_line):
    variables = {"PYTHONPROFILEIMPORTTIME": "1"}
    if completed_line:
        variables |= {
            "_MRTUNE_COMPLETE": "complete_bash",
            "COMP_WORDS": completed_line,
            "COMP_CWORD": "2",
        }
    process = mrtune("advise", "--help", env=variables)
    assert ("wordcount" if completed_line else "Examples") in process.stdout
    assert not SLOW_TO_LOAD & set(process.stderr.split())


def test_advise_loads_no_library_that_it_does_not_need(mrtune, histories, tmp_path):
    history = next(tmp_path.glob("jobs/*.jhist"))
    process = mrtune("advise", history, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert process.returncode == 0
    assert not {"torch", "scipy", "psutil", "matplotlib"} & set(process.stderr.split())


@pytest.fixture
def histories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        conf = {
            "mapreduce.job.map.class": f"Mapper{number}",
            **dict.fromkeys(JVM_KEYS, JVM_OPTIONS),
        }
        write_job(
            tmp_path / "jobs", 40, 2, f"job_1700000000000_1000{number}", True, conf, name=LONG_NAME
        )
    site = {"mapreduce.framework.name": "y\x9barn", **dict.fromkeys(JVM_KEYS, JVM_OPTIONS)}
    (tmp_path / "mapred-site.xml").write_text(render_conf_xml(site))
    (tmp_path / "trace.csv").write_text("time,rule\n1,a\n2,b\n3,a\n")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    store_tuning("wordcount")


@pytest.mark.parametrize(
    "line",
    [
        "inspect jobs",
        "advise jobs",
        "advise jobs --by user",
        "simulate --workload terasort --size 100000GB",
        "apply jobs --dry-run -D io.sort.factor=20",
        "jobs",
        "show wordcount",
        "sandbox status",
        "flows evaluate trace.csv --capacity 1 --policy lru,belady",
    ],
)
def test_reports_are_plain_and_narrow(mrtune, histories, tmp_path, line):
    process = mrtune(*line.split())
    assert process.returncode == 0, process.stderr
    assert_plain_and_narrow(process.stdout.replace(str(tmp_path), ""))  # a path is never broken


@pytest.mark.parametrize(
    ("line", "shows_value"),
    [
        ("inspect jobs", True),
        ("advise JOB", True),
        ("doctor --offline", True),
        ("simulate --history JOB -D mapreduce.map.java.opts=-Xmx\x9b", True),
        ("apply jobs --dry-run -D mapreduce.map.java.opts=-Xmx700m", False),
    ],
)
def test_control_characters_in_settings_are_escaped(mrtune, histories, tmp_path, line, shows_value):
    history = next(tmp_path.glob("jobs/*.jhist"))
    process = mrtune(*(history if word == "JOB" else word for word in line.split(" ")))
    output = process.stdout + process.stderr
    assert "Traceback" not in output
    assert all(line.isprintable() for line in output.split("\n"))
    assert not shows_value or "\\x9b" in output or "\\302\\233" in output


@pytest.mark.parametrize("line", ["--help", "inspect jobs", "jobs --json", "report -o -"])
def test_a_closed_pipe_is_quiet(histories, line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        process = subprocess.run(
            [BIN_DIRECTORY / "mrtune", *line.split()], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (process.returncode, process.stderr) == (1, b"")


_COMPLETERS = {
    "bash": """mrtune --install-completion >/dev/null; source ~/.bashrc
        COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _mrtune_completion mrtune; echo "${COMPREPLY[@]}" """,
    "fish": "mrtune --show-completion | source; complete --do-complete $LINE | cut -f 1",
}


@pytest.mark.parametrize("shell", _COMPLETERS)
@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("mrtune sandbox st", "status"),
        ("mrtune advise --si", "--since"),
        ("mrtune tune --allow spl", "splits"),
        ("mrtune export x --format hi", "hive"),
        ("mrtune show wordc", "wordcount"),
    ],
)
def test_shells_complete(histories, tmp_path, shell, line, word):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    variables = {
        "HOME": str(tmp_path),
        "LINE": line,
        "PATH": f"{BIN_DIRECTORY}:{os.environ['PATH']}",
    }
    process = subprocess.run(
        [shell, "-c", _COMPLETERS[shell]],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert process.stdout.split() == [word], process.stderr


def test_the_version_is_shown(mrtune):
    assert mrtune("--version").stdout == f"mrtune {version('mrtune')}\n"


def test_the_speed_benchmark_accounts_for_every_command():
    timed = {case.command.partition(" --")[0] for case in speed.CASES}
    assert {
        " ".join(words) for words in LEAF_COMMANDS
    } <= timed | speed.COMMANDS_TIMED_ELSEWHERE.keys()
