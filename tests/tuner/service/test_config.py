import time

import pytest

from simulator.errors import ConfigurationError
from tuner.service.config import Config, load_config
from tuner.service.decision.context import DecisionPolicy
from tuner.store.job_state import JobState
from tuner.store.publishing.publisher import SettingsPublisher
from tuner.wrapper import settings_file
from tuner.wrapper.proposal import SettingsProposal

TEXT = "allow: splits, Shrink\nexclude_users: [ann, 7]\nexclude_hours: 22:00-6:30\nlisten: off\n"


@pytest.fixture
def read(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "mrtune.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "mrtune.yaml")

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_shorthands_are_accepted(read, encoding):
    config = read(TEXT.replace("\n", "\r\n") + "ranges:\n", encoding)
    assert (config.allow, config.exclude_users) == (["splits", "shrink"], ["ann", "7"])
    assert (config.exclude_hours, config.listen) == ([(22 * 60, 510)], "off")


def test_every_invalid_value_is_reported_with_its_line(read):
    invalid_values = {
        "keep_days": "7",
        "max_trials": "yes",
        "listen": "everywhere",
        "published_folder": "here",
        "exclude_hours": "[9-25]",
        "ranges": "{mapreduce.task.io.sort.mb: [1, 4096]}",
        "pol_seconds": "1",
    }
    with pytest.raises(ConfigurationError) as raised:
        read("".join(f"{key}: {value}\n" for key, value in invalid_values.items()))
    assert {tuple(line.strip().split(": ")[:2]) for line in str(raised.value).splitlines()[1:]} == {
        (f"line {number}", key) for number, key in enumerate(invalid_values, start=1)
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exclude_users: a\nexclude_users: b", "twice"),
        ("allow: [", "not valid YAML"),
        ("keytab: ~no-such-user/a", "absolute path"),
        ("poll_seconds: yes", "takes a number"),
        ("- a", "key: value"),
        ("keytab: /nowhere", "keytab"),
        ("ranges: {io.sort.mbs: [1, 2]}", "not a numeric key"),
    ],
)
def test_invalid_file_error_names_the_cause(read, text, message):
    with pytest.raises(ConfigurationError, match=message):
        read(text)


def test_excluded_queue_includes_its_children():
    policy = DecisionPolicy(exclude_queues=["etl"])
    excluded = [
        bool(policy.get_exclusion_reason("ann", queue))
        for queue in ("etl", "root.etl.night", "root.etl2")
    ]
    assert excluded == [True, True, False]


def test_excluded_hours_are_in_the_daemons_time_zone(tmp_path):
    job, trial = "a" * 12, SettingsProposal("trial", {"sort_mb": 16})
    job_state = JobState(context=job, serial=job, trial=trial, trial_expires_ms=10**13)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "IST-5:30")
            time.tzset()
            quiet_periods = Config(exclude_hours="22-6").exclude_hours
            SettingsPublisher(tmp_path, tmp_path, quiet_periods).publish(job, job_state)
    finally:
        time.tzset()
    due = settings_file.read_published_settings(tmp_path, job).is_trial_due
    hours_utc = (16.4, 16.5, 23, 24.4, 24.5)
    assert [due(round(hour * 3_600_000)) for hour in hours_utc] == [True, False, False, False, True]


def test_quoted_numbers_and_no_break_spaces_are_accepted(read):
    config = read('max_trials:\u00a0"5"\npoll_seconds: "0.5"\nexclude_users: [007]')
    assert (config.max_trials, config.poll_seconds, config.exclude_users) == (5, 0.5, ["007"])
