"""An upgrade from 0.4.0 under a real systemd, by the steps in docs/install.md.

The cluster is unreachable throughout, so the daemon has no new run to act on.
"""

import gzip
import json
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.directories import REPOSITORY_ROOT
from tests.support.service_host import CONFIG_PATH, PUBLISHED_DIRECTORY, start_service_host
from tests.support.source_tree import extract_release
from tests.support.stub_jobs import parse_properties
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive

FIXTURES = REPOSITORY_ROOT / "tests/released/0.4.0"
LAUNCHES = json.loads((FIXTURES / "inputs.json").read_text())["run"]
OLD_CHECKOUT = "/usr/src/mrtune-0.4.0"


def read_gzip(name):
    return gzip.decompress((FIXTURES / name).read_bytes())


def restore_released_state(host):
    """Install the fixtures as the service's state, published files and configuration."""
    state_directory = host.get_path("/var/lib/mrtune/.local/state/mrtune")
    state_directory.mkdir(parents=True)
    for name in ("service", "runs"):
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript(read_gzip(f"home/{name}.sql.gz").decode())
            (state_directory / f"{name}.sqlite").write_bytes(database.serialize())
    shutil.copytree(FIXTURES / "home/settings", state_directory / "settings")
    shutil.copytree(FIXTURES / "published", host.get_path(PUBLISHED_DIRECTORY), dirs_exist_ok=True)
    host.run(f"chown -R mrtune: /var/lib/mrtune {PUBLISHED_DIRECTORY}")
    host.run(f"chmod -R go-w {PUBLISHED_DIRECTORY}")
    # The container shares the host's clock, and the fixtures' runs must never expire.
    config = (FIXTURES / "mrtune.yaml").read_text().replace("keep_days: 90", "keep_days: 36500")
    host.write_file(CONFIG_PATH, config)


@pytest.fixture
def host(tmp_path):
    """Return a host on which 0.4.0 is installed and stopped, with the fixtures as its state."""
    extract_release("0.4.0", tmp_path / "release")
    with start_service_host(tmp_path) as host:
        shutil.copytree(tmp_path / "release", host.get_path(OLD_CHECKOUT))
        shutil.copytree(FIXTURES / "conf", host.get_path("/etc/hadoop/conf"))
        shutil.copy(FIXTURES / "bin/hadoop", host.get_path("/usr/local/bin"))
        host.install_without_starting(OLD_CHECKOUT)
        host.get_path("/usr/local/bin/mrtune-run").write_bytes(read_gzip("mrtune-run.gz"))
        restore_released_state(host)
        yield host


def assert_old_wrapper_gets_settings(host, job_name):
    launch = LAUNCHES[job_name]
    expected = json.loads(read_gzip("expected/run.json.gz"))[launch["id"]]["mapred_site"]
    result = host.run(f"mrtune-run {shlex.join(launch['arguments'])}", user="ann")
    assert result.stderr == ""
    assert parse_properties(result.stdout).items() >= expected.items()


def test_jobs_and_edge_nodes_survive_the_upgrade(host):
    # Under its own unit 0.4.0 cannot publish, which also proves that the filter is in force here.
    host.get_path(f"{PUBLISHED_DIRECTORY}/{LAUNCHES['pipeline']['id']}.json").unlink()
    host.run("systemctl enable --now mrtune")
    wait_until(lambda: "Operation not permitted" in host.read_journal(), interval_s=1)
    assert LAUNCHES["pipeline"]["id"] not in host.read_published_files()
    assert_old_wrapper_gets_settings(host, "tuned")
    old_jobs = host.list_jobs()

    host.run_documented_steps("docs/install.md", "Upgrading the service")

    wait_until(lambda: LAUNCHES["pipeline"]["id"] in host.read_published_files())
    assert_old_wrapper_gets_settings(host, "tuned")
    assert_old_wrapper_gets_settings(host, "pipeline")
    assert LAUNCHES["paused"]["id"] not in host.read_published_files()
    new_jobs = {job["id"]: job for job in host.list_jobs()}
    for old_job in old_jobs:
        if old_job["source"] == "history":
            continue  # The runs of a tuning, for example, no longer count as an ordinary job.
        # Of a tuning that was validated, 0.4.0 counted only the validation's runs.
        keys = ["source"] if old_job["name"] == "tune-validated" else ["source", "runs"]
        if old_job["status"] in ("tuned", "paused"):
            keys += ["status", "settings", "baseline_runtime_s", "best_runtime_s"]
        new_job = new_jobs[old_job["id"]]
        assert {key: new_job[key] for key in keys} == {key: old_job[key] for key in keys}
    assert {"advice", "adopted", "fine"} <= {job["name"] for job in new_jobs.values()}
    assert host.get_unit_property("ActiveState") == "active"
    assert host.get_unit_property("NRestarts") == "0"
    assert "Traceback" not in host.read_journal()
