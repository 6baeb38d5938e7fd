import re
import shutil
import subprocess

import pytest

from simulator.hadoop import jvm
from simulator.hadoop.jvm import JvmFlag

# Options, then the heap and the collector that the JVM takes from them.
ACCEPTED_OPTIONS = [
    ("-Xmx300m -XX:MaxHeapSize=500m", 500, None),
    ("-XX:MaxHeapSize=500m -Xmx300m", 300, None),
    ("-Xmx0x20000000", 512, None),
    ("-mx300m", 300, None),
    ("-Xms600m -Xms100m -Xmx300m", 300, None),
    ("-Xmn400m -Xmx300m", 300, None),
    ("-Xmx300m -XX:+AggressiveHeap", 300, "parallel"),
    ("-Xmx300m -XX:+UseG1GC -XX:-UseG1GC -XX:+UseSerialGC", 300, "serial"),
    ("-Xmx300m -XX:+UseSerialGC -XX:+UseMaximumCompactionOnSystemGC", 300, "serial"),
]
REJECTED_OPTIONS = [
    "-Xmx300m -XX:+AggressiveHeap -XX:+UseSerialGC",
    "-XX:+UseG1GC -XX:+UseParallelGC",
    "-Xms400m -Xmx300m",
    "-Xmx300m -XX:MinHeapSize=400m",
    "-Xmx300m -XX:SoftMaxHeapSize=400m",
    "-Xmx2GB",
    "-Xmx2048",
    "Xmx300m",
    "\u2013Xmx300m",
    "-server\xa0-Xmx300m",
]


def start_jvm(options):
    command = ["java", *options.split(" "), "-XX:+PrintCommandLineFlags", "-version"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(("options", "heap_mb", "collector"), ACCEPTED_OPTIONS)
def test_flags_are_read_as_the_jvm_reads_them(options, heap_mb, collector):
    assert jvm.get_rejection_reason(options) is None
    assert jvm.read_flag(options, JvmFlag.HEAP) == heap_mb
    assert jvm.read_flag(options, JvmFlag.COLLECTOR) == collector


@pytest.mark.parametrize("options", REJECTED_OPTIONS)
def test_options_that_stop_a_jvm_are_rejected(options):
    assert jvm.get_rejection_reason(options)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="needs Java 17 or later on PATH")
def test_a_real_jvm_agrees_with_the_expected_values():
    for options, heap_mb, collector in ACCEPTED_OPTIONS:
        result = start_jvm(options)
        assert result.returncode == 0, options
        assert f"-XX:MaxHeapSize={heap_mb * 2**20} " in result.stdout, options
        if collector:
            assert re.search(rf"\+Use{collector}GC", result.stdout, re.IGNORECASE), options
    for options in REJECTED_OPTIONS:
        assert start_jvm(options).returncode != 0, options


def test_writing_a_flag_replaces_every_spelling_of_it():
    options = "-XX:MaxHeapSize=2g -Dq='-Xmx1g x' -Xmx1g -XX:+UseMaximumCompactionOnSystemGC"
    options = jvm.write_flag(
        jvm.write_flag(options, JvmFlag.HEAP, 512), JvmFlag.COLLECTOR, "serial"
    )
    assert options == (
        "-Dq='-Xmx1g x' -XX:+UseMaximumCompactionOnSystemGC -Xmx512m -XX:+UseSerialGC"
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [("", None), ("-XX:TieredStopAtLevel=1", True), ("-XX:-TieredCompilation", False)],
)
def test_a_choice_of_compilers_is_recognized(options, expected):
    assert jvm.read_flag(options, JvmFlag.C1_ONLY) is expected
