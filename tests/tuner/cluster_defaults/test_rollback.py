"""`rollback` as an emergency stop, from copied state directories, and on released records."""

import json
import shutil
import subprocess

import pytest

from connectors.cluster_defaults.site_files import SiteFiles
from connectors.config.reader import load_site_conf
from connectors.local.state_directory import get_state_directory
from simulator.errors import ConfigurationError, UsageError
from tests.support.cluster_defaults import apply_change, snapshot_directory, write_site_files
from tests.support.directories import REPOSITORY_ROOT
from tuner.cluster_defaults.change_log import ChangeState, get_log_directory, load_change

SORT_FACTOR_KEY = "mapreduce.task.io.sort.factor"
RELEASED_DIRECTORY = REPOSITORY_ROOT / "tests/released/0.4.0/apply"


def set_sort_factor(conf_directory, value):
    change, _ = apply_change(SiteFiles(conf_directory), {SORT_FACTOR_KEY: str(value)})
    return change


def roll_back(run_command, *arguments):
    """Run `mrtune rollback`, and return the number of the change that it undid, if any."""
    return json.loads(run_command("rollback", *arguments, "--yes", "--json").stdout)["change"]


def remount(disk, mode):
    subprocess.run(["mount", "-o", f"remount,{mode}", disk.path], check=True)


def install_released_records(name, neutral_value, actual_value):
    get_log_directory().mkdir()
    for path in (RELEASED_DIRECTORY / name / "defaults").iterdir():
        text = path.read_text().replace(neutral_value, actual_value)
        (get_log_directory() / path.name).write_text(text)


@pytest.fixture
def state_disk(small_disk, monkeypatch):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path / "state"))
    return small_disk


def test_changes_are_undone_and_recorded_on_a_full_state_disk(
    run_command, conf_directory, state_disk
):
    before = snapshot_directory(conf_directory)
    for value in (64, 12):
        set_sort_factor(conf_directory, value)
    state_disk.fill()
    assert [roll_back(run_command) for _ in range(3)] == [2, 1, None]
    assert snapshot_directory(conf_directory) == before
    assert {load_change(number).state for number in (1, 2)} == {ChangeState.ROLLED_BACK}
    with pytest.raises(ConfigurationError, match="No space"):
        set_sort_factor(conf_directory, 32)
    assert snapshot_directory(conf_directory) == before
    state_disk.free()
    assert set_sort_factor(conf_directory, 32).number == 3


def test_site_files_on_the_full_disk_are_restored_too(run_command, state_disk):
    conf_directory = write_site_files(state_disk.path / "conf")
    before = snapshot_directory(conf_directory)
    set_sort_factor(conf_directory, 64)
    state_disk.fill()
    assert roll_back(run_command, 1) == 1
    assert snapshot_directory(conf_directory) == before


@pytest.mark.parametrize("next_command", ["rollback", "apply"])
def test_an_unrecorded_rollback_is_seen_by_the_next_command(
    run_command, conf_directory, state_disk, next_command
):
    before = snapshot_directory(conf_directory)
    set_sort_factor(conf_directory, 64)
    remount(state_disk, "ro")
    result = run_command("rollback", "--yes")
    assert "Rolled back" in result.stdout and "not recorded" in result.stderr
    assert snapshot_directory(conf_directory) == before
    assert roll_back(run_command) is None
    remount(state_disk, "rw")
    if next_command == "apply":
        set_sort_factor(conf_directory, 32)
        assert roll_back(run_command) == 2
    else:
        assert roll_back(run_command) is None
    assert load_change(1).state is ChangeState.ROLLED_BACK


def test_cloudera_manager_is_restored_from_a_read_only_state_disk(
    run_command, cloudera, history, state_disk
):
    before = cloudera.deployed
    definition = f"{SORT_FACTOR_KEY}=100"
    run_command("apply", history, "-D", definition, "--cloudera-manager", cloudera.url, "--yes")
    remount(state_disk, "ro")
    assert [roll_back(run_command), roll_back(run_command)] == [1, None]
    assert cloudera.deployed == before and cloudera.deployments == 2


def test_corrupt_databases_do_not_stop_a_rollback(run_command, conf_directory):
    before = snapshot_directory(conf_directory)
    set_sort_factor(conf_directory, 64)
    for file_name in ("runs.sqlite", "service.sqlite"):
        (get_state_directory() / file_name).write_bytes(b"not a database" * 500)
    assert roll_back(run_command) == 1
    assert snapshot_directory(conf_directory) == before


def test_a_corrupt_record_blocks_only_its_own_rollback(run_command, conf_directory):
    first_change = set_sort_factor(conf_directory, 32)
    after_first = snapshot_directory(conf_directory)
    set_sort_factor(conf_directory, 64)
    first_change.path.write_text("{")
    assert roll_back(run_command) == 2
    assert snapshot_directory(conf_directory) == after_first
    with pytest.raises(ConfigurationError, match=r"1\.json is corrupt.*before-mrtune-1-"):
        roll_back(run_command)


def test_deleted_backups_do_not_hide_a_change(run_command, conf_directory):
    before = snapshot_directory(conf_directory)
    set_sort_factor(conf_directory, 64)
    for path in list(conf_directory.glob("*.before-*")):
        path.unlink()
    assert roll_back(run_command) == 1
    assert snapshot_directory(conf_directory) == before


@pytest.mark.parametrize("arguments", [(), (1,)])
def test_a_copied_state_directory_does_not_undo_the_originals_change(
    run_command, conf_directory, tmp_path, monkeypatch, arguments
):
    set_sort_factor(conf_directory, 64)
    applied = snapshot_directory(conf_directory)
    original = get_state_directory()
    monkeypatch.setenv("MRTUNE_HOME", str(shutil.copytree(original, tmp_path / "copy")))
    with pytest.raises(UsageError, match=f"MRTUNE_HOME={original} mrtune rollback 1"):
        roll_back(run_command, *arguments)
    assert snapshot_directory(conf_directory) == applied

    shutil.rmtree(original)  # which makes the copy a move
    assert roll_back(run_command, *arguments) == 1
    assert load_site_conf(conf_directory).values[SORT_FACTOR_KEY] == "12"


def test_a_released_site_file_record_rolls_back_exactly(run_command, tmp_path, monkeypatch):
    site_files = RELEASED_DIRECTORY / "site-files"
    conf_directory = shutil.copytree(site_files / "after", tmp_path / "released")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(conf_directory))
    install_released_records("site-files", "/etc/hadoop/conf", str(conf_directory))
    assert [roll_back(run_command), roll_back(run_command)] == [2, None]
    assert {path.name: path.read_bytes() for path in conf_directory.iterdir()} == {
        path.name: path.read_bytes() for path in (site_files / "before").iterdir()
    }


def test_a_released_cloudera_record_rolls_back_exactly(run_command, cloudera):
    cloudera.groups = json.loads((RELEASED_DIRECTORY / "cloudera/after.json").read_text())
    cloudera.deployed = cloudera.generate_client_configs()
    install_released_records("cloudera", "https://cm.invalid:7183", cloudera.url)
    released_fingerprint = load_change(1).fingerprint
    assert roll_back(run_command) == 1
    assert cloudera.groups == json.loads((RELEASED_DIRECTORY / "cloudera/before.json").read_text())
    assert cloudera.deployed == cloudera.generate_client_configs()
    assert load_change(1).fingerprint == released_fingerprint


@pytest.mark.parametrize("name", ["site-files", "cloudera"])
def test_records_keep_their_released_keys(name):
    install_released_records(name, "", "")
    change = load_change(1)
    released = json.loads(change.path.read_text())
    change.save_state(change.state)
    assert json.loads(change.path.read_text()) == released | {"state_directory": ""}
