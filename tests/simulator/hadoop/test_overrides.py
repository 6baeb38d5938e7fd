import pytest

from simulator.errors import UsageError
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.overrides import parse_overrides


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("io.sort.mb=256", "sort_mb", 256),
        (" mapreduce.task.io.sort.mb = 1g ", "sort_mb", 1024),
        ("mapreduce.map.memory.mb=2GB", "map_memory_mb", 2048),
        ("mapreduce.map.memory.mb=1.5 GiB", "map_memory_mb", 1536),
        ("mapred.min.split.size=2g", "split_min", 2**31),
        ("mapred.compress.map.output=TRUE", "compress", True),
        ("mapreduce.map.output.compress.codec=SnappyCodec", "codec", "snappy"),
        ("mapred.child.java.opts=-Xmx2g -Da=b", "reduce_heap_mb", 2048),
        ("mapred.tasktracker.map.tasks.maximum=3", "map_limit", 30),
        ("dfs.block.size=64m", "split_max", 2**26),
    ],
)
def test_keys_and_values_are_accepted_as_people_type_them(text, name, value):
    assert get_effective_settings(parse_overrides([text], nodes=10)[0])[name] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mapreduce.task.io.sort.mbb=1", "nearest is mapreduce.task.io.sort.mb"),
        ("io.sort.factr=1", "nearest is mapreduce.task.io.sort.factor"),
        ("io.sort.mb=2048", "from 1 to 2,047 MB"),
        ("io.sort.mb=100.5", "whole number"),
        ("io.sort.factor=1", "from 2 to"),
        ("io.sort.spill.percent=80", "to 1"),
        ("io.sort.spill.percent=nan", "to 1"),
        ("mapreduce.map.speculative=yes", "true or false"),
        ("mapreduce.map.output.compress.codec=rar", "snappy"),
        ("yarn.nodemanager.resource.memory-mb=1g", "read only by the NodeManagers"),
        ("io.sort.mb", "key=value"),
        ("sort.mb=1", "nearest is mapreduce.task.io.sort.mb"),
        ("dfs.block.size=64", "mean 64m"),
        ("mapreduce.map.java.opts=-Xmx2GB", "as in -Xmx2g"),
        ("mapreduce.map.java.opts=-Xmx2048", "in bytes"),
        ("mapreduce.map.java.opts=-Xms4g -Xmx700m", "initial heap"),
        ("mapreduce.map.java.opts=-XX:+UseG1GC -XX:+UseSerialGC", "two collectors"),
    ],
)
def test_errors_name_the_fix(text, message):
    with pytest.raises(UsageError, match=message):
        parse_overrides([text], nodes=1)
