"""Generated inputs for timing the commands. Each is written once, on first use."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import service_scale
from benchmarks.inspect_speed import CONF
from simulator.flows.traffic import TrafficMix
from tests.support.history_files import render_conf_xml, write_job


def _cache_on_disk(write: Callable[..., None]) -> Callable[..., str]:
    """Turn `write(path, *sizes)` into a function of the sizes that returns the path."""

    @wraps(write)
    def get_path(*sizes: int) -> str:
        path = Path("-".join([write.__name__, *map(str, sizes)])).absolute()
        if not path.exists():
            write(path, *sizes)
        return str(path)

    return get_path


@_cache_on_disk
def generate_job(directory: Path, task_count: int) -> None:
    write_job(directory, task_count * 9 // 10, task_count // 10, binary=True, conf=CONF)


@_cache_on_disk
def generate_histories(directory: Path, run_count: int, job_count: int) -> None:
    for number in range(run_count):
        job_index = number % job_count
        conf = CONF | {"mapreduce.job.map.class": f"Mapper{job_index}"}
        write_job(
            directory, 10 + job_index % 17, 2, f"job_1700000000000_{number + 1:04}", True, conf
        )


@_cache_on_disk
def generate_cluster_file(path: Path, node_count: int) -> None:
    rack_count = max(node_count // 40, 1)
    path.write_text(f"nodes: {node_count}\nmemory: 64GB\ncores: 16\nracks: {rack_count}\n")


@_cache_on_disk
def generate_site_files(directory: Path, key_count: int) -> None:
    directory.mkdir()
    local = {"fs.defaultFS": "hdfs://127.0.0.1", "yarn.resourcemanager.hostname": "127.0.0.1"}
    (directory / "core-site.xml").write_text(render_conf_xml(local))
    (directory / "mapred-site.xml").write_text(
        render_conf_xml({f"some.key.{n}": n for n in range(key_count)})
    )


@_cache_on_disk
def generate_state(directory: Path, job_count: int) -> None:
    """Write a state directory of the daemon, with 200 runs of each job."""
    with patch.dict("os.environ", MRTUNE_HOME=str(directory)):
        service_scale.fill_store(job_count)


@_cache_on_disk
def generate_trace(path: Path, packet_count: int) -> None:
    remaining_count = packet_count
    with path.open("w") as file:
        file.write("time,rule\n")
        for times, rules in TrafficMix().generate_packets(seed=100):
            np.savetxt(file, np.column_stack([times, rules])[:remaining_count], "%.6f,%d")
            remaining_count -= len(times)
            if remaining_count <= 0:
                return
