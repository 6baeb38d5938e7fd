"""The lock file, and the wheel as built from a copy of the checkout and used away from it."""

import configparser
import os
import re
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.directories import REPOSITORY_ROOT
from tests.support.source_tree import PACKAGES, copy_source_tree


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    copy_source_tree(directory)
    return directory


@pytest.fixture(scope="module")
def unpacked(source, tmp_path_factory):
    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=source, check=True, capture_output=True)
    directory = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(directory)
    return directory


def list_package_files(root):
    paths = (path for name in PACKAGES for path in (root / name).rglob("*"))
    return {path.relative_to(root) for path in paths if path.is_file()}


def test_the_lock_file_pins_every_requirement_and_names_no_registry():
    setup = configparser.ConfigParser()
    setup.read(REPOSITORY_ROOT / "setup.cfg")
    lines = setup["options"]["install_requires"]
    for extra in ("dev", "kerberos", "networks"):
        lines += setup["options.extras_require"][extra]
    lock_text = (REPOSITORY_ROOT / "requirements.lock").read_text()
    versions = dict(re.findall(r"^([\w.-]+)==(\S+)", lock_text, re.MULTILINE))

    for requirement in map(Requirement, lines.strip().splitlines()):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run `make lock`"
    assert "://" not in lock_text


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_packages_and_the_licence(source, unpacked):
    assert list_package_files(source) - list_package_files(unpacked) == set()
    assert {path.name for path in unpacked.iterdir() if not path.suffix} == set(PACKAGES)
    assert list(unpacked.glob("*.dist-info/**/LICENSE"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "flows evaluate trace.csv --capacity 1",
        "flows control --capacity 1",
        "route learn savvis",
        "route control",
    ],
)
def test_a_command_names_the_extra_that_it_lacks(unpacked, tmp_path, line):
    absent = ("networkx", "os_ken", "pcapy", "pyarrow", "topohub")
    script = f"import sys; sys.modules |= dict.fromkeys({absent}); "
    script += "from tuner.cli.entry import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, *line.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(unpacked)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 8
    assert "mrtune[networks]" in result.stderr
