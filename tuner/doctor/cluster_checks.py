"""Checks of capacity and permissions, on a cluster whose servers answer.

Each function takes the name of its check and the site's configuration.
"""

import shlex
import time

from connectors.config.endpoints import get_name_node_endpoint
from connectors.config.reader import SiteConf
from connectors.hdfs.client import Hdfs, uses_pydoop
from connectors.history.mapreduce.directories import get_history_directories, walk_histories
from connectors.history.mapreduce.server import HistoryServer
from connectors.http.client import WebService
from connectors.http.errors import NotFoundError, RefusedError
from connectors.yarn import Yarn
from simulator.errors import ClusterError, MrtuneError
from simulator.units import DAY_MS
from tuner.doctor.check import Check, Status
from tuner.doctor.limit_checks import find_cluster_problems
from tuner.doctor.site_checks import read_used_settings


def check_capacity(name: str, site: SiteConf) -> Check:
    cluster = Yarn(site).fetch_cluster()
    if problems := find_cluster_problems(read_used_settings(site), cluster):
        causes = "; ".join(problem.description for problem in problems)
        fix = " ".join(problem.fix.text for problem in problems)
        return Check(name, Status.FAILED, f"a job with the site's settings fails: {causes}", fix)
    version = ".".join(map(str, cluster.hadoop_version or ("?",)))
    detail = (
        f"Hadoop {version} on {cluster.node_count} running node(s), "
        f"containers up to {cluster.largest_container_mb} MB"
    )
    return Check(name, Status.OK, detail)


def check_job_access(name: str, site: SiteConf) -> Check:
    server = HistoryServer(site)
    jobs = server.list_finished_jobs(int(time.time() * 1000) - DAY_MS)
    if not jobs:
        return Check(name, Status.SKIPPED, "the JobHistory Server lists no job of the last day")
    job_id = jobs[0].job_id
    try:
        server.fetch_summary(job_id)
    except RefusedError as error:  # only `advise` and the daemon read other users' jobs
        fix = "Try again: the job may just have been purged"
        return Check.from_error(name, error, fix, Status.WARNING)
    return Check(name, Status.OK, f"the JobHistory Server shows the newest job, {job_id}")


def check_home_directory(name: str, site: SiteConf) -> Check:
    if uses_pydoop(site):
        return Check(name, Status.SKIPPED, "only WebHDFS can tell without writing")
    home = Hdfs(site).resolve_path("")
    try:
        WebService(*get_name_node_endpoint(site)).send(
            "GET", f"/webhdfs/v1{home}", {"op": "CHECKACCESS", "fsaction": "rwx"}
        )
    except RefusedError as error:
        return Check(
            name,
            Status.WARNING,
            f"{home}, where {{output}} goes, is not writable ({error.cause})",
            "Give --scratch a directory of yours, or have the HDFS administrator run:",
            (
                shlex.join(["hdfs", "dfs", "-mkdir", "-p", home]),
                shlex.join(["hdfs", "dfs", "-chown", _get_user(home), home]),
            ),
        )
    return Check(name, Status.OK, f"{home} is writable")


def check_history_files(name: str, site: SiteConf) -> Check:
    hdfs = Hdfs(site)
    intermediate_directory, done_directory = get_history_directories(site)
    denials: list[MrtuneError] = []
    try:
        hdfs.list(done_directory)
        history = next(walk_histories(hdfs, done_directory, denials.append, None), None)
        if history:
            with hdfs.open(history.path) as stream:
                stream.read(1)
    except NotFoundError:
        fix = "Set mapreduce.jobhistory.done-dir to the JobHistory Server's value"
        return Check(name, Status.WARNING, f"{done_directory} does not exist", fix)
    except RefusedError as error:
        denials.append(error)
    except ClusterError as error:
        fix = "Open the DataNodes' web ports to this host. Until then jobs are read more slowly"
        return Check(name, Status.WARNING, error.cause, fix)
    if not denials:
        detail = f"{done_directory} is readable"
        return Check(name, Status.OK, f"{detail}, through a DataNode too" if history else detail)
    user = _get_user(hdfs.resolve_path(""))
    return Check(
        name,
        Status.WARNING,
        f"Permission denied on {done_directory} (mapreduce.jobhistory.done-dir) for user {user}. "
        "Using the JobHistory Server REST API, which needs 2 requests per task",
        "That is enough for `tune`. For the daemon and for very large jobs, the HDFS administrator "
        "can grant read-only access, which shows every job's configuration "
        "(it needs dfs.namenode.acls.enabled):",
        _build_grant_commands(user, intermediate_directory, done_directory),
    )


def _get_user(home_directory: str) -> str:
    return home_directory.rpartition("/")[2]


def _build_grant_commands(
    user: str, intermediate_directory: str, done_directory: str
) -> tuple[str, ...]:
    """Return the commands that let `user` read existing and future histories.

    A file keeps its ACL when it moves to `done_directory`, so it must inherit it where it is
    written. `intermediate_directory` itself gets only a default ACL: an access entry would stop the
    user's own jobs from writing there.
    """
    default_acl = f"default:user:{user}:r-x"
    both_acls = f"user:{user}:r-x,{default_acl}"
    arguments = (
        ["-R", "-m", both_acls, done_directory],
        ["-m", default_acl, intermediate_directory],
        ["-R", "-m", both_acls, f"{intermediate_directory}/*"],
    )
    return tuple(f"hdfs dfs -setfacl {shlex.join(words)}" for words in arguments)
