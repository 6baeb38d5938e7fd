"""Copies of the source, as a user would have it before installing."""

import io
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.directories import REPOSITORY_ROOT

PACKAGES = ("connectors", "deploy", "policies", "simulator", "tuner")
RELEASE_COMMITS = {"0.4.0": "edab721"}


def copy_source_tree(destination: Path) -> None:
    """Copy what a build reads. The egg-info stays out: it would hide an undeclared file."""
    ignore = shutil.ignore_patterns("__pycache__")
    for name in (*PACKAGES, "docs"):
        shutil.copytree(REPOSITORY_ROOT / name, destination / name, ignore=ignore)
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(REPOSITORY_ROOT / name, destination)


def extract_release(version: str, destination: Path) -> None:
    """Extract the source of a released `version` from git, or skip if the history is absent."""
    command = ["git", "-C", REPOSITORY_ROOT, "archive", RELEASE_COMMITS[version]]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode != 0:
        pytest.skip(f"the git history lacks {version}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(destination)
