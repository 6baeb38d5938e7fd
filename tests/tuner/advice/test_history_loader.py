"""Which runs and which cluster the sources of a command stand for."""

import pytest

from simulator.errors import HistoryError
from simulator.hadoop.mapreduce import keys
from simulator.mapreduce.workloads.builtin import CLUSTER
from tests.support.history_files import JOB_ID, write_job
from tests.support.real_runs import load_first_job
from tuner.advice import history_loader
from tuner.advice.run_groups import group_runs
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin


@pytest.mark.parametrize("source", ["cluster", JOB_ID])
def test_a_local_file_does_not_change_what_a_source_means(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(history_loader, "_fetch_cluster", lambda queue: CLUSTER)
    (tmp_path / source).touch()
    (job,) = group_runs([load_first_job("terasort")])
    assert history_loader.get_origin_cluster(job, [source]) == CLUSTER
    assert history_loader.get_origin_cluster(job, [f"./{source}"]).inferred


@pytest.mark.parametrize("origin", Origin)
def test_trials_count_only_when_named(tmp_path, origin):
    metadata = LaunchMetadata("0" * 16, "ann", "a" * 12, "b" * 12, origin=origin)
    path = write_job(tmp_path, conf={keys.LAUNCH_METADATA: metadata.to_text()})
    assert len(list(history_loader.read_runs([str(path)]))) == 1
    assert len(list(history_loader.read_runs([str(tmp_path)]))) == (origin == Origin.RUN)


def test_one_job_must_have_a_successful_run(monkeypatch):
    failed = load_first_job("terasort", state="FAILED", diagnostics="No space left on device")
    monkeypatch.setattr(history_loader, "read_source", lambda *arguments: [failed])
    with pytest.raises(HistoryError, match=r"disk full.*local-dirs"):
        history_loader.read_one_job(["./job.jhist"])
