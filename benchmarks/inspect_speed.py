"""Times `mrtune inspect` and `mapred job -history` alternately on the same history files.

mrtune sandbox exec -- python -m benchmarks.inspect_speed
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.history_files import write_job

MAX_RATIO = 0.5
# A real job records about this many keys, and only mrtune reads them.
CONF = {f"some.hadoop.component.with.a.long.name.setting-{n}": "a value" for n in range(1400)}


def measure_command(command: list[str]) -> tuple[float, float]:
    """Return the wall time in seconds and the peak resident MB of `command`.

    Linux never reports less memory than this process itself uses.
    """
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{command[0]} failed:\n{errors.read().decode()}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    if not shutil.which("mapred"):
        parser.error("mapred is not on the PATH: run this under `mrtune sandbox exec`")
    mrtune = str(Path(sys.executable).with_name("mrtune"))
    print(" tasks  format  file MB  mrtune s     MB  mapred s     MB  ratio")
    worst_ratio = 0.0
    for task_count, binary in ((20, False), (20, True), (10_000, False), (10_000, True)):
        with tempfile.TemporaryDirectory() as directory:
            path = write_job(
                Path(directory), task_count * 9 // 10, task_count // 10, binary=binary, conf=CONF
            )
            inspect_command = [mrtune, "inspect", str(path)]
            mapred_command = ["mapred", "job", "-history", f"file://{path}"]
            rounds = [
                (*measure_command(inspect_command), *measure_command(mapred_command))
                for _ in range(repeats)
            ]
            inspect_s, inspect_mb, mapred_s, mapred_mb = map(median, zip(*rounds, strict=True))
            worst_ratio = max(worst_ratio, inspect_s / mapred_s)
            print(
                f"{task_count:6}  {'binary' if binary else 'JSON':6}"
                f"  {path.stat().st_size / 2**20:7.1f}"
                f"  {inspect_s:8.2f}  {inspect_mb:5.0f}  {mapred_s:8.2f}  {mapred_mb:5.0f}"
                f"  {inspect_s / mapred_s:5.2f}"
            )
    verdict = "missed" if worst_ratio > MAX_RATIO else "met"
    print(f"Worst ratio {worst_ratio:.2f}: the target of {MAX_RATIO} is {verdict}.")


if __name__ == "__main__":
    main()
