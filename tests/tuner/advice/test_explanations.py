"""Each reason says what its change does, in the direction that it goes."""

import pytest

from simulator.hadoop.cluster import Cluster, NodeClass
from tests.support.real_runs import load_workload
from tuner.engines.mapreduce.explanations import describe_effect

CLUSTER = Cluster((NodeClass(1, 8192),))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"sort_mb": 16}, "A smaller sort buffer"),
        ({"sort_mb": 400}, "A larger sort buffer"),
        ({"slowstart": 1.0}, "start later"),
        ({"map_limit": 1}, "Throttles the job to 1 running map"),
        (
            {"map_memory_mb": 3072, "map_heap_mb": 2458},
            "at most 2 such tasks run at once instead of 6",
        ),
        ({"split_min": 2**40}, "Larger splits give 1 map(s)"),
        ({"master_memory_mb": 1024, "master_heap_mb": 640}, "ApplicationMaster holds less"),
    ],
)
def test_the_effect_follows_the_change(changes, expected):
    assert expected in describe_effect(changes, changes, load_workload("wordcount"), CLUSTER)
