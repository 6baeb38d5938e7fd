"""The stamps, published files and launch journals of 0.4.0 still apply."""

import gzip
import json
import shutil
import subprocess
import sys
import time

import pytest

from connectors.config.reader import load_site_conf, read_properties
from simulator.hadoop.mapreduce import keys
from tests.support.directories import REPOSITORY_ROOT
from tuner.wrapper.launch_journal import LaunchJournal
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin
from tuner.wrapper.main import parse_arguments
from tuner.wrapper.settings_file import read_published_settings
from tuner.wrapper.settings_selection import select_settings

RELEASED = REPOSITORY_ROOT / "tests/released/0.4.0"
INPUTS = json.loads((RELEASED / "inputs.json").read_text())
NEXT_LAUNCHES = json.loads(gzip.decompress((RELEASED / "expected/run.json.gz").read_bytes()))
# The ids of these two were digests of a password or of too little of the command.
NAMED_JOBS = sorted(INPUTS["run"].keys() - {"(unnamed)", "upload password=hunter3"})


@pytest.fixture
def published_directory(tmp_path, monkeypatch):
    """Install a copy of the released state, and return its published directory."""
    shutil.copytree(RELEASED / "home/launches", tmp_path / "home/launches")
    for path in tmp_path.glob("home/launches/*/*.open"):
        path.write_text(json.dumps(str(tmp_path / "overlay")))
    directory = shutil.copytree(RELEASED / "published", tmp_path / "published")
    for path in (directory, *directory.iterdir()):
        path.chmod(0o755)
    monkeypatch.setenv("MRTUNE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(RELEASED / "conf"))
    monkeypatch.setenv("PATH", str(RELEASED / "bin"), prepend=":")
    for name, value in INPUTS["environment"].items():
        monkeypatch.setenv(name, value)
    return directory


@pytest.mark.parametrize("name", NAMED_JOBS)
def test_named_job_keeps_its_id_context_and_next_settings(published_directory, monkeypatch, name):
    monkeypatch.setattr(time, "time", lambda: INPUTS["now_ms"] / 1000)
    released = INPUTS["run"][name]
    options = parse_arguments(released["arguments"])
    site = load_site_conf()

    stamp, _, warning = select_settings(
        options.command, options.name, options.allow, site, published_directory
    )

    assert (stamp.job_id, stamp.context) == (released["id"], released["context"])
    expected = NEXT_LAUNCHES[stamp.job_id]
    mapred_site = read_properties(site.directory / "mapred-site.xml").values
    assert mapred_site | stamp.proposal.render_settings(site.values) == expected["mapred_site"]
    assert stamp.proposal.purpose == expected["purpose"]
    if (published_directory / f"{stamp.job_id}.json").exists():
        assert bool(warning) == bool(expected["stderr"])


def test_every_published_file_is_read_without_loss(published_directory):
    paths = list(published_directory.iterdir())
    assert len(paths) == 15
    for path in paths:
        rewritten = json.loads(read_published_settings(published_directory, path.stem).to_bytes())
        assert rewritten == json.loads(path.read_text()) | {"last_launch": ""}


def test_every_stamp_is_rewritten_byte_for_byte():
    texts = [
        read_properties(path).values[keys.LAUNCH_METADATA]
        for path in RELEASED.glob("history/*/*_conf.xml")
    ]
    for suffix in ("risked", "failed"):
        texts += [path.read_text() for path in RELEASED.glob(f"home/launches/*/*.{suffix}")]
    assert len(texts) == 4
    for text in texts:
        stamp = LaunchMetadata.from_text(text)
        assert (stamp.to_text(), stamp.origin, stamp.verified) == (text, Origin.RUN, ())


def test_killed_launch_becomes_a_failure_and_its_overlay_is_deleted(published_directory, tmp_path):
    (tmp_path / "overlay").mkdir()
    journal = LaunchJournal(INPUTS["run"]["killed"]["id"])
    assert journal.find_unseen_failure(()).launch == "dc3fd92b1eef391d"
    assert not (tmp_path / "overlay").exists()
    assert not journal.claim_trial("0935c39f3c1c")


def test_released_wrapper_applies_a_file_of_this_release(published_directory, tmp_path):
    job = INPUTS["run"]["tuned"]
    settings = read_published_settings(published_directory, job["id"])
    path = published_directory / f"{job['id']}.json"
    path.write_bytes(settings._replace(last_launch="a" * 16).to_bytes())
    wrapper = tmp_path / "mrtune-run"
    wrapper.write_bytes(gzip.decompress((RELEASED / "mrtune-run.gz").read_bytes()))
    command = [sys.executable, "-I", "-S", wrapper, "--folder", published_directory]
    result = subprocess.run([*command, *job["arguments"]], capture_output=True, text=True)
    assert "UseSerialGC" in result.stdout and not result.stderr
