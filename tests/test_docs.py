"""The docs against the code: links, commands, settings and the generated reference."""

import ast
import re
from functools import cache

import pytest

from scripts import command_reference
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.permissions import PERMISSIONS
from tests.support.commands import extract_command_lines, parse_command_line
from tests.support.directories import REPOSITORY_ROOT
from tests.support.service_process import FakeCluster
from tests.support.source_tree import PACKAGES
from tuner.cluster_defaults.permissions import RISKS
from tuner.store.records import JobStatus
from tuner.wrapper.launch_metadata import OWNER_PERMISSIONS

PAGES = [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]
# The tests with the marker `sandbox` run these.
NEED_REAL_HADOOP = ("tune", "validate", "doctor", "daemon", "run")
INTERNAL_VARIABLES = {"MRTUNE_SANDBOX_OWNER"}


def extract_commands(page):
    return extract_command_lines(
        "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    )


@cache
def list_source_strings():
    return [
        node.value
        for package in PACKAGES
        for path in (REPOSITORY_ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_setting_is_documented_with_its_reason():
    page = (REPOSITORY_ROOT / "docs/settings.md").read_text()
    page += "".join(page.replace("{map,reduce}", kind) for kind in ("map", "reduce"))
    for parameter in PARAMETERS.values():
        assert f"`{parameter.key}`" in page and parameter.description in page, parameter.name


def test_the_command_reference_is_current():
    assert command_reference.PAGE_PATH.read_text() == command_reference.render_page(), (
        "docs/commands.md is out of date: run `make docs`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_architecture_names_only_paths_that_exist():
    page = (REPOSITORY_ROOT / "docs/architecture.md").read_text()
    paths = re.findall(rf"`((?:{'|'.join(PACKAGES)}|tests)/[a-z_0-9/.]*)`", page)
    assert len(paths) > 50
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []


def test_troubleshooting_quotes_only_real_messages():
    page = (REPOSITORY_ROOT / "docs/troubleshooting.md").read_text()
    first_cells = re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE)
    messages = re.findall("`([^`]+)`", " ".join(first_cells))
    source_strings = "\n".join(list_source_strings())
    assert len(messages) > 40
    assert [message for message in messages if message not in source_strings] == []


def test_every_status_permission_and_variable_is_documented():
    service_page = (REPOSITORY_ROOT / "docs/service.md").read_text()
    assert [status for status in JobStatus if f"`{status}`" not in service_page] == []
    variables = {text for text in list_source_strings() if re.fullmatch("MRTUNE_[A-Z_]+", text)}
    names = {*PERMISSIONS, *RISKS, *OWNER_PERMISSIONS, *variables} - INTERNAL_VARIABLES
    reference_page = (REPOSITORY_ROOT / "docs/reference.md").read_text()
    assert [name for name in names if f"`{name}`" not in reference_page] == []


def test_the_readme_lists_every_page():
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    pages = REPOSITORY_ROOT.glob("docs/*.md")
    assert [page.name for page in pages if f"/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_a_page_shows_are_accepted(page):
    for arguments in extract_commands(page):
        parse_command_line(arguments)


@pytest.mark.slow
def test_the_readmes_commands_run(mrtune, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = extract_commands(REPOSITORY_ROOT / "README.md")
    offline_commands = [
        words for words in lines if words[0] not in NEED_REAL_HADOOP or "--workload" in words
    ]
    assert len(offline_commands) >= 5
    with FakeCluster(tmp_path).serve() as cluster:
        cluster.finish_job(1, maps=20)
        for words in offline_commands:
            result = mrtune(*words, env={"HADOOP_CONF_DIR": str(cluster.conf)})
            assert (result.returncode, bool(result.stdout)) == (0, True), (words, result.stderr)
    assert list(tmp_path.glob("*.html"))
