"""Saving a page."""

import os

import pytest
from typer.testing import CliRunner

from simulator.errors import ConfigurationError, UsageError
from tests.support.history_files import write_job
from tests.support.report_pages import find_texts
from tuner.cli.commands.report import app
from tuner.report.output import check_replaceable, save_page
from tuner.report.overview_page import render_overview_page


def test_only_a_page_is_overwritten(tmp_path):
    with pytest.raises(UsageError, match="not an HTML file"):
        check_replaceable(write_job(tmp_path))
    with pytest.raises(UsageError, match="is a directory"):
        check_replaceable(tmp_path)
    save_page(tmp_path / "report", render_overview_page([]))
    check_replaceable(tmp_path / "report")


def test_failed_write_keeps_the_old_page(small_disk):
    path = small_disk.path / "page.html"
    save_page(path, "old")
    small_disk.fill()
    with pytest.raises(ConfigurationError, match=r"cannot write the report .*No space"):
        save_page(path, "new")
    assert path.read_text() == "old"


def test_page_keeps_its_symlink_and_permissions(tmp_path):
    path = tmp_path / "page.html"
    path.touch(0o600)
    link = tmp_path / "link.html"
    link.symlink_to(path)
    save_page(link, "new")
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600
    assert link.is_symlink()


def test_page_can_go_to_stdout():
    result = CliRunner().invoke(app, ["--output", "-"])
    assert result.exit_code == 0 and find_texts(result.stdout, "//h1") == ["All jobs"]


def test_page_can_go_to_a_named_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        save_page(pipe, "page")
        assert reader.read() == "page"
