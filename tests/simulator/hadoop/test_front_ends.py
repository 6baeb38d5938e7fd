import json

import pytest

from connectors.history import read_job
from simulator.hadoop.mapreduce.front_ends import get_owner, get_skip_reason
from simulator.hadoop.mapreduce.records import HIVE_SERVER
from tests.support.history_files import write_job
from tests.support.real_runs import load_first_job

LAUNCHER = {"mapred.mapper.class": "org.apache.oozie.action.hadoop.LauncherMapper"}
ALLOW_LIST = "hive.security.authorization.sqlstd.confwhitelist"
HIVE_SERVER_CONF = {
    "hive.security.authorization.enabled": "true",
    "hive.internal.ss.authz.settings.applied.marker": "true",
    ALLOW_LIST: r"hive\.auto\..*|mapreduce\.map\..*|mapreduce.task.io.sort.factor",
}
SORT_MB = "mapreduce.task.io.sort.mb"


def test_oozies_launcher_is_skipped_but_not_the_job_that_it_starts():
    def get_reason(name, conf=None):
        return get_skip_reason(load_first_job("wordcount", conf, name=name))

    assert "Oozie" in get_reason("oozie:launcher:T=hive:W=nightly:A=load:ID=0000003-oozie-W")
    assert "Oozie" in get_reason("renamed by its owner", LAUNCHER)
    assert get_reason("oozie:action:T=map-reduce:W=nightly:A=load:ID=0000003-oozie-W") is None


def test_a_launcher_is_shown_but_gets_no_advice(mrtune, tmp_path):
    history = write_job(tmp_path, maps=1, reduces=0, conf=LAUNCHER)
    result = mrtune("advise", history)
    assert result.returncode == 7 and "Oozie's launcher" in result.stderr
    assert json.loads(mrtune("inspect", history, "--json").stdout)["maps"] == 1


@pytest.mark.parametrize(
    ("subject", "expected"),
    [(None, "ann"), ("ann", "ann"), ("bob", "bob via ann"), ("bob via hive", "ann")],
)
def test_a_name_in_a_job_never_replaces_the_checked_account(tmp_path, subject, expected):
    conf = {"hive.sentry.subject.name": subject} if subject else {}
    job = read_job(write_job(tmp_path, conf=conf))
    assert get_owner(job.user, job.conf) == expected


def test_keys_off_the_allow_list_are_pinned_only_where_it_is_enforced(tmp_path):
    pinned = read_job(write_job(tmp_path, conf=HIVE_SERVER_CONF)).pinned
    assert pinned[SORT_MB] == HIVE_SERVER
    assert not pinned.keys() & {"mapreduce.map.memory.mb", "mapreduce.task.io.sort.factor"}

    unenforced = HIVE_SERVER_CONF | {"hive.security.authorization.enabled": "false"}
    assert SORT_MB not in read_job(write_job(tmp_path, conf=unenforced)).pinned


def test_a_jobs_allow_list_is_never_run_as_an_expression(tmp_path):
    backtracking = HIVE_SERVER_CONF | {ALLOW_LIST: "((.*)*)*x|" + ".*" * 90 + "x"}
    assert read_job(write_job(tmp_path, conf=backtracking)).pinned[SORT_MB] == HIVE_SERVER
