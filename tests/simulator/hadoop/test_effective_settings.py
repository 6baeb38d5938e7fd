import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.config.reader import load_site_conf
from simulator.errors import ConfigurationError
from simulator.hadoop.cluster import Scheduler
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    get_effective_settings,
    pin_settings,
    render_settings,
    write_settings,
)

MEMORY = "mapreduce.map.memory.mb"
OPTIONS = "mapreduce.map.java.opts"
# What a job's configuration has from each release's mapred-default.xml.
HADOOP_2 = {keys.SHARED_JVM_OPTIONS: "-Xmx200m", MEMORY: "1024"}
HADOOP_3 = {keys.HEAP_RATIO: "0.8", MEMORY: "-1"}

CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "map_memory_mb": st.sampled_from([3072, 4096]),
        "map_heap_mb": st.sampled_from([400, 1639, 2458]),
        "map_collector": st.sampled_from(["serial", "parallel"]),
        "master_quick_jit": st.just(True),
        "reduce_quick_jit": st.just(True),
        "codec": st.just("snappy"),
        "combine_files": st.just(True),
        "slowstart": st.just(1.0),
    },
)


@pytest.mark.parametrize(
    ("conf", "container_mb", "heap_mb"),
    [
        (HADOOP_3, 1024, 820),
        (HADOOP_3 | {MEMORY: "0"}, 1024, 820),
        (HADOOP_3 | {MEMORY: "1536"}, 1536, 1229),
        (HADOOP_3 | {MEMORY: "2560"}, 2560, 2048),
        (HADOOP_3 | {OPTIONS: "-Xmx2g"}, 2560, 2048),
        (HADOOP_3 | {MEMORY: "4096", keys.SHARED_JVM_OPTIONS: "-Xmx200m"}, 4096, 200),
        # Hadoop 3 knows only -Xmx, and appends one where there is none. The JVM takes the last.
        (HADOOP_3 | {OPTIONS: "-XX:MaxHeapSize=4g"}, 1024, 820),
        (HADOOP_3 | {OPTIONS: "-Xmx2g -XX:MaxHeapSize=1g"}, 2560, 1024),
        (HADOOP_2 | {OPTIONS: "-XX:MaxHeapSize=512m"}, 1024, 512),
        (HADOOP_2 | {MEMORY: "4096"}, 4096, 200),
        (HADOOP_2 | {OPTIONS: "-Xmx1G -Xmx314572800"}, 1024, 300),
        (HADOOP_2 | {OPTIONS: "-Xmx${heap}m", "heap": "512", MEMORY: " 0x800 "}, 2048, 512),
        (HADOOP_2 | {OPTIONS: "-Dnote='not -Xmx9g' -Xmx300m -Dother=\"a -Xmx8g\""}, 1024, 300),
    ],
)
def test_container_and_heap_are_those_that_a_task_gets(conf, container_mb, heap_mb):
    settings = get_effective_settings(conf)
    assert (settings["map_memory_mb"], settings["map_heap_mb"]) == (container_mb, heap_mb)


def test_an_unreadable_number_names_its_key():
    with pytest.raises(ConfigurationError, match=r"map\.memory\.mb is '2g'.*whole number"):
        get_effective_settings({MEMORY: "2g"})


def test_other_jvm_options_are_kept_as_written():
    other = "-XX:+PrintGC -Dbare -Dq='a  -Xmx1g b' -Dv=${hdp.version} -Xloggc:/tmp/@taskid@.gc"
    conf = HADOOP_2 | {OPTIONS: f"-Xmx600m {other}"}
    rendered = render_settings({"map_heap_mb": 700, "map_collector": "serial"}, conf)
    assert rendered == {OPTIONS: f"{other} -Xmx700m -XX:+UseSerialGC"}


def test_shared_options_are_copied_into_the_roles_own_key():
    conf = {keys.SHARED_JVM_OPTIONS: "-Xmx200m -Dkeep=1"}
    rendered = render_settings({"map_quick_jit": True}, conf)
    assert rendered == {OPTIONS: "-Xmx200m -Dkeep=1 -XX:TieredStopAtLevel=1"}


def test_a_heap_that_hadoop_3_derives_is_not_written():
    changes = {"map_memory_mb": 2048, "map_heap_mb": 1639}
    assert render_settings(changes, HADOOP_3) == {MEMORY: "2048"}


@pytest.mark.parametrize("changes", [{"map_heap_mb": 820}, {}])
@pytest.mark.parametrize("options", ["-server", "-server -Xmx3g", "-XX:MaxHeapSize=3g -server"])
def test_a_smaller_container_on_hadoop_2_gets_a_heap_that_fits(options, changes):
    site_conf = {MEMORY: "4096", OPTIONS: options}
    changes = {"map_memory_mb": 1024, **changes}
    expected = {MEMORY: "1024", OPTIONS: "-server -Xmx820m"}
    assert render_settings(changes, HADOOP_2 | site_conf) == expected
    assert write_settings(pin_settings(changes, HADOOP_2 | site_conf), site_conf) == expected


def test_a_smaller_application_master_gets_an_explicit_heap_on_every_release():
    conf = HADOOP_3 | {"yarn.app.mapreduce.am.command-opts": "-server"}
    rendered = render_settings({"master_memory_mb": 1024, "master_heap_mb": 820}, conf)
    assert rendered["yarn.app.mapreduce.am.command-opts"] == "-server -Xmx820m"


@pytest.mark.parametrize(
    ("defaults", "site_conf"),
    [
        (HADOOP_2, {}),
        (HADOOP_2, {keys.SHARED_JVM_OPTIONS: "-Dx=y"}),
        (HADOOP_3, {}),
        (HADOOP_3, {OPTIONS: "-Xmx2g -Dx=y"}),
        (HADOOP_3, {OPTIONS: "-XX:MaxHeapSize=300m"}),
    ],
)
@given(changes=CHANGES)
def test_written_changes_read_back_and_change_nothing_else(defaults, site_conf, changes):
    job_conf = defaults | site_conf
    expected = get_effective_settings(job_conf) | changes
    assert get_effective_settings(job_conf | render_settings(changes, job_conf)) == expected
    # `mrtune run` sees only the site files.
    written = write_settings(pin_settings(changes, job_conf), site_conf)
    assert get_effective_settings(job_conf | written) == expected


@pytest.mark.parametrize(
    ("vendor", "container_mb", "heap_mb"),
    [("cloudera-manager-a", 1024, 787), ("cloudera-manager-b", 1024, 820), ("hdinsight", 768, 512)],
)
def test_sizes_are_read_from_vendors_site_files(samples, vendor, container_mb, heap_mb):
    conf = load_site_conf(samples / "conf" / vendor).values
    settings = get_effective_settings(conf)
    assert (settings["map_memory_mb"], settings["map_heap_mb"]) == (container_mb, heap_mb)
    assert Scheduler.from_conf(conf).get_granted_mb(1100) == 1536


@pytest.mark.parametrize("value", ["NaN", "Infinity", "1e999"])
def test_a_fraction_that_is_not_finite_is_refused(value):
    with pytest.raises(ConfigurationError, match=value):
        get_effective_settings({"mapreduce.map.sort.spill.percent": value})
