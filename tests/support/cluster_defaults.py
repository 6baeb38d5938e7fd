"""Site files, and the steps of `apply` and `rollback` without their commands."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from connectors.config.reader import SiteConf
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tuner.cluster_defaults.change_log import lock_change_log
from tuner.cluster_defaults.proposal import propose_defaults
from tuner.cluster_defaults.rollback import execute_rollback, select_rollback
from tuner.cluster_defaults.transaction import apply_settings
from tuner.tuning.objective import Objective

_MAPRED_SITE = b"""<?xml version='1.0' encoding='ISO-8859-1'?>
<!-- R\xe9glages: ask before you edit -->
<configuration>
    <property><name>io.sort.mb</name><value>100</value></property>
    <property><name>db.password</name><value>hunter2</value></property>
</configuration>
"""
_YARN_SITE = b"""<configuration>
  <property><name>mapreduce.task.io.sort.factor</name><value>12</value></property>
</configuration>"""


def write_site_files(directory):
    directory.mkdir()
    (directory / "mapred-site.xml").write_bytes(_MAPRED_SITE)
    (directory / "yarn-site.xml").write_bytes(_YARN_SITE)
    return directory


def snapshot_directory(directory):
    """Return the content, link status, mode, owner and group of each file, by name."""
    snapshot = {}
    for path in directory.iterdir():
        status = path.stat()
        metadata = (path.is_symlink(), status.st_mode, status.st_uid, status.st_gid)
        snapshot[path.name] = (path.read_bytes(), *metadata)
    return snapshot


def replace_in_file(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def propose(*runs, site=None, finals=(), allow=(), requested=None, objective="runtime", hosts=1):
    """Return the proposal for `runs`, on the cluster that they show, with `hosts` hosts."""
    return propose_defaults(
        runs,
        lambda job: replace(infer_cluster(job.comparable_runs), hosts=hosts),
        SiteConf(site or {}, frozenset(finals), Path()),
        Objective(frozenset(allow), objective),
        requested or {},
    )


def apply_change(target, settings, site=None):
    """Apply `settings`, and return the record and the backups' paths."""
    with lock_change_log():
        return apply_settings(target, site or target.load_site_conf(), settings)


def roll_back_latest():
    """Roll back the latest change, if any, and return its conflicting keys."""
    with lock_change_log(required=False):
        plan = select_rollback(None, None)
        if plan is None:
            return []
        execute_rollback(plan)
        return plan.conflicting_keys


def run_until_killed(action, function_names, call_count):
    """Run `action` in a child process, and return whether that was killed before its end.

    SIGKILL arrives when a function in `function_names` returns, after `call_count` such returns.
    """

    def count_return(frame, event, argument):
        nonlocal call_count
        names = {"c_return": getattr(argument, "__name__", ""), "return": frame.f_code.co_qualname}
        if names.get(event) in function_names:
            if call_count == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            call_count -= 1

    child_pid = os.fork()
    if child_pid == 0:
        try:
            sys.setprofile(count_return)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    assert exit_code in (0, -signal.SIGKILL)
    return exit_code != 0
