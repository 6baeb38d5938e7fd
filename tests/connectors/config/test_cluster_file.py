import pytest

from connectors.config.cluster_file import read_cluster
from simulator.errors import ConfigurationError
from simulator.hadoop.cluster import NodeClass, Scheduler
from simulator.mapreduce.workloads.builtin import CLUSTER

MINIMAL_FILE = "nodes:\n  - count: 20\n    memory: 16GB\n    cores: 8\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "cluster.yaml").write_bytes(text.encode(encoding))
        return read_cluster(tmp_path / "cluster.yaml", CLUSTER)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MINIMAL_FILE.replace("\n", "\r\n"), "utf-8-sig"),
        (MINIMAL_FILE, "utf-16"),
        (MINIMAL_FILE.replace(" ", "\u00a0"), "utf-8"),
        ('nodes: {count: "020", memory_mb: "16384", cores: 08}', "utf-8"),
        ("# production\nNodes: 20\nMemory: 16 g\nCores: '8'\n", "utf-8"),
        ("nodes: {count: 20, memory-mb: 16384, cores: 8}", "utf-8"),
        ('{"nodes": [{"count": 20, "memory": 16384, "cores": 8}]}', "utf-8"),
    ],
)
def test_spelling_and_encoding_variants_give_the_same_cluster(read, text, encoding):
    assert read(text, encoding).nodes == (NodeClass(20, 16384, 8, 8),)


def test_every_key_is_read(read):
    cluster = read(
        MINIMAL_FILE + "  - {count: 2, memory: 8g, vcores: 4, speed: 0.5, disk_read: 280MBps,\n"
        "     disk_write: '75', network: 1Gb/s}\n"
        "racks: 2\nuplink: 10 Gbps\nqueue_share: 25%\n"
        "scheduler: {minimum: 512, maximum: 4g, counts_vcores: true}\n"
    )
    assert cluster.nodes[1] == NodeClass(2, 8192, 4, None, 0.5, 280, 75, pytest.approx(119.2, 0.01))
    assert (cluster.racks, round(cluster.uplink_mb_s), cluster.queue_share) == (2, 1192, 0.25)
    assert cluster.scheduler == Scheduler(512, 4096, 512, counts_vcores=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nodes: Field required"),
        (
            MINIMAL_FILE.replace("cores", "cors"),
            "line 4: nodes.cors: no such key. Did you mean cores",
        ),
        (MINIMAL_FILE + "    network: 10\n", "10Gb/s"),
        (MINIMAL_FILE + "    network: 10GB\n", "10Gb/s"),
        (MINIMAL_FILE + "    disk_read: 200mb/s\n", "200MB/s"),
        (MINIMAL_FILE.replace("16GB", "16"), "write 16GB or 16MB"),
        (MINIMAL_FILE.replace("20", "0"), "line 2: nodes.count"),
        (MINIMAL_FILE.replace("    memory: 16GB\n", ""), "memory: Field required"),
        (MINIMAL_FILE.replace("    cores", "\tcores"), "line 4"),
        (MINIMAL_FILE + "    count: 3\n", "line 5: .*count is given twice"),
        (MINIMAL_FILE + "    memory_mb: 8192\n", "memory is given twice"),
        (MINIMAL_FILE.replace("20", "yes"), "line 2: nodes.count: takes a number"),
        ("Nodes: 2\nMemory: 16GB\nDisk-Read: fast", "line 3: nodes.disk_read"),
        (MINIMAL_FILE + "queue_share: 50\n", "line 5: queue_share"),
        ("[" * 5000, "cluster.yaml"),
        (MINIMAL_FILE + "scheduler: {minimum: 8GB, maximum: 4GB}", "minimum .8192 MB. is above"),
    ],
    ids=range(16),
)
def test_invalid_file_error_names_the_cause(read, text, cause):
    with pytest.raises(ConfigurationError, match=cause):
        read(text)
