import shlex

import pytest

from connectors.injection.command import append_tag
from connectors.launch import check_job_keys, check_repeatable
from simulator.errors import UsageError


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("hadoop jar app.jar in {output}", True),
        ("/opt/bin/yarn --config /etc/conf --debug jar app.jar Main --out={output}/a", True),
        ("mapred streaming -input in -output {output}", True),
        ("hadoop jar app.jar in out", False),
        ("hadoop distcp jar {output}", False),
        ("./nightly.sh {output}", False),
        ("hive -f load.sql", False),
        ("hadoop", False),
    ],
)
def test_only_a_single_job_with_a_new_output_is_repeatable_by_default(line, allowed):
    check_repeatable(shlex.split(line), repeatable=True)
    if allowed:
        check_repeatable(shlex.split(line), repeatable=False)
    else:
        with pytest.raises(UsageError, match="--repeatable"):
            check_repeatable(shlex.split(line), repeatable=False)


def test_an_empty_command_is_refused():
    with pytest.raises(UsageError, match="no command"):
        check_repeatable([], repeatable=True)


@pytest.mark.parametrize(
    ("option", "equivalent"),
    [
        ("-D mapreduce.tasktracker.map.tasks.maximum=4", "mapreduce.job.running.map.limit"),
        ("-Dmapred.tasktracker.reduce.tasks.maximum=4", "mapreduce.job.running.reduce.limit"),
        ("-D yarn.nodemanager.resource.memory-mb=4096", "mapreduce.map.memory.mb"),
        ("-jobconf yarn.scheduler.maximum-allocation-vcores=8", "mapreduce.map.cpu.vcores"),
        ("-D dfs.datanode.handler.count=20", "no per-job equivalent"),
    ],
)
def test_a_daemons_key_is_refused_with_the_per_job_equivalent(option, equivalent):
    with pytest.raises(UsageError, match=equivalent):
        check_job_keys(["hadoop", "jar", "app.jar", *option.split()])


@pytest.mark.parametrize(
    "key",
    [
        "mapreduce.job.reduces",
        "yarn.app.mapreduce.am.resource.mb",
        "yarn.resourcemanager.address",
        "dfs.namenode.rpc-address.other.nn1",
    ],
)
def test_keys_that_a_job_reads_are_accepted(key):
    check_job_keys(["hadoop", "jar", "app.jar", f"-D{key}=1"])


def test_tag_is_omitted_at_yarns_limit():
    nine = ",".join("abcdefghi")
    ten = f"{nine},j"
    assert [append_tag(tags, "new") for tags in ("", nine, ten)] == ["new", f"{nine},new", ten]
