"""The time that disks and links need for each step of a job's tasks. Axes: rates, settings."""

import numpy as np

from simulator.hadoop.conf_values import get_typed_value
from simulator.mapreduce.costs import TaskCost
from simulator.mapreduce.dataflow.map_flow import get_stored_bytes
from simulator.mapreduce.hardware import compute_network_s
from simulator.mapreduce.scheduling import JobScheduler, sum_over_tasks
from simulator.modelling.batch import Array
from simulator.modelling.io_waits import TaskStep

# Of the memory that the nodes offer to containers.
_READ_CACHE_SHARE = 0.5
_WRITE_CACHE_SHARE = 0.1  # Linux blocks writers long before dirty pages fill the cache


class _Devices:
    """The disks and links of the hosts that run `task_counts` tasks in `slots` containers."""

    def __init__(self, job: JobScheduler, task_counts: Array, slots: Array) -> None:
        workload, hardware = job.workload, job.hardware
        self._job = job
        self._task_counts = task_counts
        running_count = np.minimum(slots, np.maximum(task_counts.sum(axis=0), 1))
        self._host_count = np.minimum(running_count, hardware.host_count)
        replication = get_typed_value(workload.conf, "dfs.replication", 3)
        self.replica_count = min(replication, job.cluster.node_count)

        # The page cache absorbs a share that depends on the job's size, and not on its settings.
        job_bytes = workload.input.total_bytes + workload.map_bytes + workload.output_bytes + 1
        read_miss_ratio = job_bytes / (job_bytes + _READ_CACHE_SHARE * hardware.memory_bytes)
        write_miss_ratio = job_bytes / (job_bytes + _WRITE_CACHE_SHARE * hardware.memory_bytes)
        self._read_s_per_byte = read_miss_ratio / hardware.read_rate
        self._write_s_per_byte = write_miss_ratio / hardware.write_rate

    def compute_disk_s(self, read_bytes: Array, written_bytes: Array) -> Array:
        """Return the disk time for these bytes of each task. The arrays have a row a class."""
        read_s = self._count_host_bytes(read_bytes) * self._read_s_per_byte
        return np.asarray(read_s + self._count_host_bytes(written_bytes) * self._write_s_per_byte)

    def compute_network_s(self, task_bytes: Array) -> Array:
        """Return the network time for these bytes of each task, to or from other hosts."""
        total_bytes = sum_over_tasks(self._task_counts, task_bytes)
        job = self._job
        return compute_network_s(
            job.cluster, job.hardware, total_bytes, self._count_host_bytes(task_bytes)
        )

    def _count_host_bytes(self, task_bytes: Array) -> Array:
        """Return the bytes of the busiest host: an even share, or those of the largest task."""
        total_bytes = sum_over_tasks(self._task_counts, task_bytes)
        largest_task_bytes = task_bytes[0] * self._task_counts[0]
        return np.asarray(np.maximum(total_bytes / self._host_count, largest_task_bytes))


def build_map_steps(job: JobScheduler, cost: TaskCost, slots: Array) -> tuple[TaskStep, TaskStep]:
    """Return the steps of reading and spilling, and of the last spill and the merge."""
    workload, flow = job.workload, job.flow
    devices = _Devices(job, flow.map_count, slots)
    has_reducers = flow.settings["reduces"] > 0
    bytes_per_record = has_reducers * get_stored_bytes(workload.record_bytes)
    bytes_per_record = bytes_per_record * job.compression.ratio
    maps = flow.maps
    early_records = maps.first_written * (1 - maps.last_spill / np.maximum(flow.map_records, 1))
    input_bytes = flow.map_input[:, None]
    output_bytes = ~has_reducers * workload.output_bytes * flow.map_share[:, None]

    # A split's blocks after the first lie wherever HDFS put them.
    split_bytes = np.maximum(flow.map_input[0], 1)
    later_block_share = np.maximum(1 - workload.input.block_bytes / split_bytes, 0)
    remote_share = later_block_share * (1 - devices.replica_count / job.cluster.node_count)
    remote_bytes = np.maximum(workload.remote_share, remote_share) * input_bytes

    total_s = sum_over_tasks(flow.map_count, cost.uncontended_s)
    merging_share = sum_over_tasks(flow.map_count, cost.merging) / total_s
    startup_share = sum_over_tasks(flow.map_count, cost.startup_s) / total_s
    reading = TaskStep(
        share=np.maximum(1 - startup_share - merging_share, 0),
        disk_s=devices.compute_disk_s(
            input_bytes,
            early_records[:, None] * bytes_per_record + output_bytes * devices.replica_count,
        ),
        network_s=devices.compute_network_s(
            remote_bytes + output_bytes * (devices.replica_count - 1)
        ),
    )
    merging = TaskStep(
        share=merging_share,
        disk_s=devices.compute_disk_s(
            maps.merged[:, None] * bytes_per_record,
            (maps.spilled - early_records)[:, None] * bytes_per_record,
        ),
        network_s=np.zeros(1),
    )
    return reading, merging


def build_reduce_steps(
    job: JobScheduler, cost: TaskCost, slots: Array
) -> tuple[TaskStep, TaskStep, TaskStep]:
    """Return the steps of fetching, of merging, and of reducing."""
    flow = job.flow
    devices = _Devices(job, flow.reduce_count, slots)
    shuffle = flow.reduces
    output_bytes = job.workload.output_bytes * flow.reduce_share[:, None]

    def compress_bytes(uncompressed_bytes: Array) -> Array:
        return np.asarray(uncompressed_bytes[:, None] * job.compression.ratio)

    total_s = sum_over_tasks(flow.reduce_count, cost.uncontended_s) + 1e-9
    fetched_share = sum_over_tasks(flow.reduce_count, cost.fetching_s) / total_s
    startup_share = sum_over_tasks(flow.reduce_count, cost.startup_s) / total_s
    merging_share = sum_over_tasks(flow.reduce_count, cost.merging) / total_s
    fetched_bytes = compress_bytes(shuffle.total)
    fetching = TaskStep(
        share=fetched_share - startup_share,
        disk_s=devices.compute_disk_s(
            fetched_bytes, compress_bytes(shuffle.direct + shuffle.merged_early)
        ),
        network_s=devices.compute_network_s(fetched_bytes * (1 - 1 / job.hardware.host_count)),
    )
    merging = TaskStep(
        share=merging_share,
        disk_s=devices.compute_disk_s(
            compress_bytes(shuffle.rewritten), compress_bytes(shuffle.evicted + shuffle.rewritten)
        ),
        network_s=np.zeros(1),
    )
    reducing = TaskStep(
        share=np.maximum(1 - fetched_share - merging_share, 0),
        disk_s=devices.compute_disk_s(
            compress_bytes(shuffle.reduced - shuffle.kept), output_bytes * devices.replica_count
        ),
        network_s=devices.compute_network_s(output_bytes * (devices.replica_count - 1)),
    )
    return fetching, merging, reducing
