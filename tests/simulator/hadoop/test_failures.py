import pytest

from simulator.hadoop.failures import (
    Failure,
    FailureCause,
    Role,
    classify_failure,
    describe_failures,
)
from simulator.hadoop.redaction import summarize_diagnostics

KILLED = " Container killed on request. Exit code is 143"


@pytest.mark.parametrize(
    ("diagnostics", "cause"),
    [
        ("running beyond physical memory limits. 2 GB virtual memory used.", "physical memory"),
        ("is running 12B beyond the 'PHYSICAL' memory limit." + KILLED, "physical memory"),
        ("beyond the 'VIRTUAL' memory limit. 1 GB physical memory used" + KILLED, "virtual memory"),
        ("Error: Java heap space" + KILLED, "heap"),
        ("Shuffle$ShuffleError: in fetcher#3 Caused by: java.lang.OutOfMemoryError", "heap"),
        ("AttemptID:attempt_1 Timed out after 600 secs" + KILLED, "timeout"),
        ("task timeout set: 30s, taskTimedOut: true; taskStuck: false" + KILLED, "timeout"),
        ("more than the supported max container capability", "container too large"),
        ("native zStandard library not available", "codec"),
        ("Error: Could not create the Java Virtual Machine.", "JVM flags"),
        ("Container released on a *lost* node", "node"),
        ("Compression codec com.example.LzoCodec was not found", "codec"),
        ("row 'x': java.lang.NoClassDefFoundError: org/xerial/snappy/Snappy", "codec"),
        ("/data/1/spill0.out (No space left on device)", "disk"),
        ("Error: org.apache.hadoop.util.DiskChecker$DiskErrorException: no directory", "disk"),
        ("Container killed on request. Exit code is 137\nKilled by external signal", "killed"),
        ("Error: PipeMapRed.waitOutputThreads(): subprocess failed with code 137", "killed"),
        ("Error: java.io.IOException: bad\nExit code is 137", "unknown"),
        ("Container killed by the ApplicationMaster.\nExit code is 137", "unknown"),
        (KILLED, "unknown"),
        ("java.lang.UnsatisfiedLinkError: no gplcompression in java.library.path", "codec"),
        ("java.lang.UnsatisfiedLinkError: Cannot load libsnappy.so.1 (not found)", "codec"),
        ("java.lang.UnsatisfiedLinkError: a.NativeCodeLoader.buildSupportsSnappy()Z", "codec"),
        ("java.lang.UnsatisfiedLinkError: no gdaljni in java.library.path", "unknown"),
        ("java.net.SocketTimeoutException: Read timed out after 60000 ms", "unknown"),
        ("java.lang.OutOfMemoryError: unable to create new native thread", "unknown"),
        ("java.lang.OutOfMemoryError: Metaspace", "unknown"),
    ],
)
def test_diagnostics_and_their_summary_give_the_cause(diagnostics, cause):
    assert classify_failure(diagnostics) == cause
    assert classify_failure(summarize_diagnostics(diagnostics)) == cause


def test_failures_are_described_by_count_role_and_cause():
    heap_failure = Failure(Role.MAP, FailureCause.HEAP)
    failures = [Failure(Role.AM, FailureCause.UNKNOWN), heap_failure, heap_failure]
    assert describe_failures(failures) == (
        "2 map attempts failed (Java heap space); 1 ApplicationMaster failure"
    )
