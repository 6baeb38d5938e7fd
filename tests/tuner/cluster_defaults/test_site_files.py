import itertools
import os
import shutil
import struct

import pytest

from connectors.cluster_defaults.site_files import SiteFiles
from connectors.config.reader import load_site_conf
from connectors.local.state_directory import ensure_state_directory
from simulator.errors import ConfigurationError, UsageError
from tests.support.cluster_defaults import (
    apply_change,
    replace_in_file,
    roll_back_latest,
    run_until_killed,
    snapshot_directory,
)
from tuner.cluster_defaults.change_log import lock_change_log
from tuner.cluster_defaults.rollback import select_rollback

SORT_MB_KEY = "mapreduce.task.io.sort.mb"
SORT_FACTOR_KEY = "mapreduce.task.io.sort.factor"
SETTINGS = {SORT_MB_KEY: "200", SORT_FACTOR_KEY: "64", "mapreduce.map.output.compress": "true"}
FILE_SYSTEM_CALLS = {"fchown", "fsync", "replace", "unlink"}


def test_every_file_that_defines_a_key_is_changed_and_restored(conf_directory):
    before = snapshot_directory(conf_directory)
    values = load_site_conf(conf_directory).values
    _, backups = apply_change(SiteFiles(conf_directory), SETTINGS)
    assert load_site_conf(conf_directory).values == values | SETTINGS
    assert b"R\xe9glages" in (conf_directory / "mapred-site.xml").read_bytes()
    after = snapshot_directory(conf_directory)
    assert [after[os.path.basename(path)] for path in sorted(backups)] == [
        before[name] for name in sorted(before)
    ]
    assert not any(
        b"hunter2" in path.read_bytes() for path in ensure_state_directory().rglob("*.json")
    )
    roll_back_latest()
    assert snapshot_directory(conf_directory) == before


def test_an_unreachable_directory_does_not_count_as_rolled_back(conf_directory):
    before = snapshot_directory(conf_directory)
    target = SiteFiles(conf_directory)
    apply_change(target, SETTINGS)
    moved = conf_directory.rename(conf_directory.with_name("moved"))
    with pytest.raises(ConfigurationError, match="its directory does not exist"):
        roll_back_latest()
    conf_directory.symlink_to(conf_directory)  # unlike a mode, this also stops root
    with pytest.raises(ConfigurationError, match="cannot read"):
        roll_back_latest()
    conf_directory.unlink()
    moved.rename(conf_directory)
    roll_back_latest()
    assert snapshot_directory(conf_directory) == before


def test_every_sample_configuration(samples, tmp_path):
    for sample in (samples / "conf").iterdir():
        conf_directory = shutil.copytree(
            sample, tmp_path / sample.name, copy_function=shutil.copyfile
        )
        conf_directory.chmod(0o755)
        before = snapshot_directory(conf_directory)
        values = load_site_conf(conf_directory).values
        apply_change(SiteFiles(conf_directory), SETTINGS)
        assert load_site_conf(conf_directory).values == values | SETTINGS
        roll_back_latest()
        assert snapshot_directory(conf_directory) == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", None])
def test_other_encodings_and_a_missing_file(conf_directory, encoding):
    mapred_site = conf_directory / "mapred-site.xml"
    mapred_site.unlink()
    if encoding:
        mapred_site.write_bytes("<!-- 設定 -->\r\n<configuration/>\r\n".encode(encoding))
    before = snapshot_directory(conf_directory)
    apply_change(SiteFiles(conf_directory), SETTINGS)
    assert load_site_conf(conf_directory).values == SETTINGS
    roll_back_latest()
    assert snapshot_directory(conf_directory) == before


def test_links_modes_and_owners_stay(conf_directory, tmp_path):
    real = (conf_directory / "mapred-site.xml").rename(tmp_path / "real.xml")
    (conf_directory / "mapred-site.xml").symlink_to(real)
    real.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(real, 12, 34)
    before = snapshot_directory(conf_directory)
    apply_change(SiteFiles(conf_directory), SETTINGS)
    content, *rest = snapshot_directory(conf_directory)["mapred-site.xml"]
    assert b">200<" in content and tuple(rest) == before["mapred-site.xml"][1:]
    roll_back_latest()
    assert snapshot_directory(conf_directory) == before


def test_a_changed_file_gets_a_new_modification_time(conf_directory):
    os.utime(conf_directory / "mapred-site.xml", (1, 1))
    apply_change(SiteFiles(conf_directory), SETTINGS)
    assert (conf_directory / "mapred-site.xml").stat().st_mtime > 1


def test_a_directory_default_acl_adds_no_reader(conf_directory):
    entries = ((1, 6, -1), (2, 4, 4321), (4, 4, -1), (16, 4, -1), (32, 0, -1))  # user 4321 reads
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(conf_directory, "system.posix_acl_default", acl)
    except OSError, AttributeError:
        pytest.skip("no ACLs on this file system")
    apply_change(SiteFiles(conf_directory), SETTINGS)
    assert not any(
        "system.posix_acl_access" in os.listxattr(path) for path in conf_directory.iterdir()
    )


def test_another_operators_temporary_file_is_kept(conf_directory):
    target = SiteFiles(conf_directory)
    texts = target.read_texts([str(conf_directory / "mapred-site.xml")])
    assert run_until_killed(lambda: target.create_backups(texts, "mrtune-1-theirs"), {"fsync"}, 0)
    before = snapshot_directory(conf_directory)
    apply_change(target, SETTINGS)
    roll_back_latest()
    assert len(before) == 3 and snapshot_directory(conf_directory) == before


def test_a_hard_link_is_refused_and_nothing_is_left(conf_directory, tmp_path):
    os.link(conf_directory / "yarn-site.xml", tmp_path / "link.xml")
    before = snapshot_directory(conf_directory)
    with pytest.raises(ConfigurationError, match=r"hard links.*was rolled back"):
        apply_change(SiteFiles(conf_directory), SETTINGS)
    assert snapshot_directory(conf_directory) == before and select_rollback(None, None) is None


def test_an_included_file_is_overridden_and_not_edited(conf_directory):
    shared = f"<property><name>{SORT_MB_KEY}</name><value>50</value></property>"
    (conf_directory / "shared.xml").write_text(shared)
    include = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="shared.xml"/>'
    replace_in_file(
        conf_directory / "mapred-site.xml", "</configuration>", f"{include}</configuration>"
    )
    apply_change(SiteFiles(conf_directory), {SORT_MB_KEY: "100"})
    assert load_site_conf(conf_directory).values[SORT_MB_KEY] == "100"
    assert (conf_directory / "shared.xml").read_text() == shared


def test_a_value_that_does_not_read_back_is_undone(conf_directory):
    final = f"<property><name>{SORT_MB_KEY}</name><value>9</value><final>true</final></property>"
    (conf_directory / "core-site.xml").write_text(f"<configuration>{final}</configuration>")
    before = snapshot_directory(conf_directory)
    with pytest.raises(ConfigurationError, match=f"overrides {SORT_MB_KEY}"):
        apply_change(SiteFiles(conf_directory), SETTINGS)
    assert snapshot_directory(conf_directory) == before


@pytest.mark.slow
def test_an_apply_killed_at_any_step_rolls_back(conf_directory):
    before = snapshot_directory(conf_directory)
    target = SiteFiles(conf_directory)
    seen = set()
    for step in itertools.count():
        was_killed = run_until_killed(
            lambda: apply_change(target, SETTINGS), FILE_SYSTEM_CALLS, step
        )
        values = load_site_conf(conf_directory).values  # jobs can read the files at every moment
        seen.add((values[SORT_MB_KEY], values[SORT_FACTOR_KEY]))
        roll_back_latest()
        assert snapshot_directory(conf_directory) == before, step
        if not was_killed:
            break
    assert seen == {("100", "12"), ("200", "12"), ("200", "64")}


@pytest.mark.slow
def test_a_rollback_killed_at_any_step_is_finished_by_the_next(conf_directory):
    before = snapshot_directory(conf_directory)
    target = SiteFiles(conf_directory)
    for step in itertools.count():
        apply_change(target, SETTINGS)
        was_killed = run_until_killed(lambda: roll_back_latest(), FILE_SYSTEM_CALLS, step)
        roll_back_latest()
        assert snapshot_directory(conf_directory) == before, step
        if not was_killed:
            break
    assert step > 10


def test_an_interrupted_change_blocks_the_next(conf_directory):
    assert run_until_killed(
        lambda: apply_change(SiteFiles(conf_directory), SETTINGS), {"SiteFiles.write_texts"}, 0
    )
    with pytest.raises(ConfigurationError, match="mrtune rollback 1"):
        apply_change(SiteFiles(conf_directory), {SORT_MB_KEY: "300"})


def test_an_edit_while_the_operator_reads_the_diff_stops_the_change(conf_directory):
    site = load_site_conf(conf_directory)
    replace_in_file(conf_directory / "yarn-site.xml", ">12<", ">13<")
    before = snapshot_directory(conf_directory)
    with pytest.raises(ConfigurationError, match="modified concurrently"):
        apply_change(SiteFiles(conf_directory), {SORT_MB_KEY: "200"}, site)
    assert snapshot_directory(conf_directory) == before


def test_an_edit_just_before_the_write_survives(conf_directory):
    class ConcurrentlyEditedFiles(SiteFiles):
        def create_backups(self, texts, label):
            replace_in_file(
                conf_directory / "yarn-site.xml",
                "<configuration>",
                "<configuration><!-- concurrent edit -->",
            )
            return super().create_backups(texts, label)

    mapred_site = (conf_directory / "mapred-site.xml").read_bytes()
    with pytest.raises(ConfigurationError, match="modified concurrently"):
        apply_change(ConcurrentlyEditedFiles(conf_directory), SETTINGS)
    assert "concurrent edit" in (conf_directory / "yarn-site.xml").read_text()
    assert (conf_directory / "mapred-site.xml").read_bytes() == mapred_site


def test_rollback_keeps_later_edits(conf_directory):
    mapred_site = conf_directory / "mapred-site.xml"
    original = mapred_site.read_bytes()
    apply_change(SiteFiles(conf_directory), SETTINGS)
    added_property = "<property><name>new</name><value>1</value></property>\n</configuration>"
    replace_in_file(mapred_site, "</configuration>", added_property)
    replace_in_file(mapred_site, ">200<", ">300<")
    assert roll_back_latest() == [SORT_MB_KEY]
    expected = original.replace(b">100<", b">300<").replace(
        b"</configuration>", added_property.encode()
    )
    assert mapred_site.read_bytes() == expected


def test_changes_are_rolled_back_newest_first(conf_directory):
    before = snapshot_directory(conf_directory)
    target = SiteFiles(conf_directory)
    apply_change(target, SETTINGS)
    first = snapshot_directory(conf_directory)
    apply_change(target, {SORT_MB_KEY: "300", "mapreduce.map.output.compress": "false"})
    roll_back_latest()
    assert snapshot_directory(conf_directory) == first
    roll_back_latest()
    assert snapshot_directory(conf_directory) == before


def test_concurrent_commands_are_refused(conf_directory):
    with lock_change_log(), pytest.raises(UsageError, match="is running"):
        apply_change(SiteFiles(conf_directory), SETTINGS)
