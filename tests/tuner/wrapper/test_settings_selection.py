import json
import os

import pytest

from connectors.config.reader import SiteConf
from connectors.local.files import write_atomically
from tuner.wrapper.proposal import SettingsProposal
from tuner.wrapper.settings_file import PublishedSettings, get_file_path
from tuner.wrapper.settings_selection import select_settings

BEST = SettingsProposal("best", {"sort_mb": 64})


class Job:
    def __init__(self, directory):
        self.directory = directory
        self.directory.chmod(0o755)
        stamp = self.select().stamp
        self.file = get_file_path(directory, stamp.job_id)
        self.published = PublishedSettings(
            stamp.job_id, stamp.context, "1" * 12, BEST, SettingsProposal(), 0, [], []
        )
        self.publish()

    def publish(self, **fields):
        write_atomically(self.file, self.published._replace(**fields).to_bytes(), 0o644)

    def select(self, argument="sales"):
        site = SiteConf({}, frozenset(), self.directory)
        return select_settings(["./job", argument], "", (), site, self.directory)

    def run_to_completion(self):
        """Return whether the launch had tuned settings."""
        stamp, journal, _ = self.select()
        journal.close(stamp, journal.open(stamp, str(self.directory / "overlay")), succeeded=True)
        return stamp.proposal == BEST


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize("change", [{"serial": "2" * 12}, {"last_launch": "3" * 16}])
def test_settings_stop_after_ten_unobserved_launches_until_the_file_changes(job, change):
    assert [job.run_to_completion() for _ in range(12)] == [True] * 10 + [False] * 2
    job.publish(expires_ms=5)
    assert "last 10 tuned runs" in job.select().warning
    job.publish(**change)
    assert [job.run_to_completion() for _ in range(11)] == [True] * 10 + [False]


def test_running_launches_do_not_count_as_unobserved(job):
    locks = []
    for _ in range(12):
        stamp, journal, _ = job.select()
        assert stamp.proposal == BEST
        locks.append(journal.open(stamp, str(job.directory / "overlay")))
    for lock in locks:
        os.close(lock)


def test_commands_that_differ_in_an_unpublished_word_never_share_settings(job):
    selections = [job.select(table) for table in ("users", "sales", "sales", "users")]
    assert not any(selection.stamp.proposal.changes for selection in selections)
    assert all("--name" in selection.warning for selection in selections)


def test_changed_positional_password_costs_one_untuned_launch(job):
    assert [job.select("swordfish").stamp.proposal == BEST for _ in range(3)] == [False, True, True]


def test_only_an_explicit_directory_must_exist(tmp_path, monkeypatch):
    site = SiteConf({}, frozenset(), tmp_path)
    assert not select_settings(["job"], "", (), site, None).warning
    monkeypatch.setenv("MRTUNE_PUBLISHED", str(tmp_path / "typo"))
    assert "typo does not exist" in select_settings(["job"], "", (), site, None).warning


def replace_fields(**fields):
    return lambda file: file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def replace_with_fifo(file):
    file.unlink()
    os.mkfifo(file)


def change_owner(file):
    if os.getuid() != 0:
        pytest.skip("changing a file's owner needs root")
    for path in (file, file.parent):
        os.chown(path, 4242, -1)


INVALID_CHANGES = [
    {"sort_mb": 2048},
    {"sort_mb": True},
    {"spill_percent": float("nan")},
    {"map_heap_mb": "900 -Dmore"},
    {"map_collector": "-Dmore"},
    {"mapreduce.map.java.opts": "-Dmore"},
]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda file: file.write_bytes(file.read_bytes()[:60]),
        lambda file: file.write_text("[" * 50_000),
        lambda file: file.chmod(0o664),
        lambda file: file.parent.chmod(0o777),
        lambda file: file.symlink_to(file.rename(file.with_name("other"))),
        replace_with_fifo,
        change_owner,
        replace_fields(job="0" * 12),
        replace_fields(format=2),
        replace_fields(serial="../elsewhere"),
        replace_fields(last_launch=None),
        *(replace_fields(best=["best", changes, []]) for changes in INVALID_CHANGES),
    ],
)
def test_untrusted_file_is_ignored_and_named(job, corrupt):
    corrupt(job.file)
    stamp, _, warning = job.select()
    assert not stamp.proposal.changes
    assert f"{job.file.name} is ignored" in warning and stamp.note == warning
