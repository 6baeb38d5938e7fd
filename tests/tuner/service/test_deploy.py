import os
import re
import shutil
import subprocess

import pytest

from simulator.errors import ConfigurationError
from tuner.service.config import Config, load_config
from tuner.service.deployment_files import write_files


@pytest.fixture
def files(tmp_path):
    write_files(tmp_path / "files")
    return tmp_path / "files"


def test_the_configuration_names_every_key_and_its_examples_are_valid(files):
    text = re.sub(r"^#(?=\w|  \w)", "", (files / "mrtune.yaml").read_text(), flags=re.MULTILINE)
    assert set(re.findall(r"^(\w+):", text, re.MULTILINE)) == set(Config.model_fields)
    (files / "all.yaml").write_text(re.sub(r"\n(keytab|ca_file):.*", "", text))
    assert load_config(files / "all.yaml").ranges
    assert load_config(files / "mrtune.yaml").model_fields_set == {"published_folder"}


def test_writing_again_keeps_an_edited_configuration_and_gives_the_same_wrapper(files):
    (files / "mrtune.yaml").write_text("max_trials: 1\n")
    wrapper = (files / "mrtune-run").read_bytes()

    write_files(files)

    assert (files / "mrtune.yaml").read_text() == "max_trials: 1\n"
    assert (files / "mrtune-run").read_bytes() == wrapper


def test_a_full_disk_leaves_the_installed_wrapper_intact(small_disk):
    write_files(small_disk.path)
    wrapper = (small_disk.path / "mrtune-run").read_bytes()
    small_disk.fill()

    with pytest.raises(ConfigurationError, match="No space left on device"):
        write_files(small_disk.path)

    assert (small_disk.path / "mrtune-run").read_bytes() == wrapper


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="there is no systemd")
def test_systemd_accepts_the_unit_and_finds_it_hardened(files):
    def analyze_unit(*args):
        command = ["systemd-analyze", *args, files / "mrtune.service"]
        return subprocess.run(command, capture_output=True, text=True)

    verified = analyze_unit("verify")
    assert verified.returncode == 0 and "mrtune.service" not in verified.stderr
    assert analyze_unit("security", "--offline=true", "--threshold=20").returncode == 0


@pytest.mark.skipif(os.getuid() or not shutil.which("systemd-sysusers"), reason="needs root")
def test_the_installer_creates_the_user_and_directories_and_keeps_a_configuration(files, tmp_path):
    root = tmp_path / "image"
    for text in ("max_trials: 1\n", None):
        subprocess.run([files / "install.sh"], env={**os.environ, "DESTDIR": str(root)}, check=True)
        if text:
            (root / "etc/mrtune/mrtune.yaml").write_text(text)
    (uid,) = re.findall(r"^mrtune:x:(\d+):", (root / "etc/passwd").read_text(), re.MULTILINE)
    for name, mode in (("mrtune", 0o700), ("mrtune-published", 0o755), ("mrtune-report", 0o750)):
        status = (root / "var/lib" / name).stat()
        assert (status.st_uid, status.st_mode & 0o777) == (int(uid), mode)
    assert load_config(root / "etc/mrtune/mrtune.yaml").max_trials == 1
