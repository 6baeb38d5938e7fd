"""How long a report takes to write and to open in Chromium, and how large it is.

python -m benchmarks.report_speed
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.inspect_speed import measure_command
from tests.support.browser import open_page, start_browser
from tests.support.history_files import write_job
from tests.support.large_runs import build_large_run
from tests.support.report_pages import build_advice_report
from tuner.report.job_page import render_job_page
from tuner.report.models import OverviewRow, Savings
from tuner.report.output import save_page
from tuner.report.overview_page import render_overview_page
from tuner.terminal.formatting import format_table

_REPEAT_COUNT = 3
_TIME_TO_PAINT_SCRIPT = """const resolve = arguments[0];
requestAnimationFrame(() => requestAnimationFrame(() => resolve(performance.now() / 1000)))"""


def build_page_renderers() -> dict[str, Callable[[], str]]:
    """Return a function that renders each page. Advice is computed beforehand, and not timed."""
    renderers: dict[str, Callable[[], str]] = {}
    for map_count, reduce_count, node_count in ((1, 0, 1), (900, 100, 20), (45_000, 5_000, 300)):
        report = build_advice_report(build_large_run(map_count, reduce_count, node_count))
        renderers[f"{map_count + reduce_count:,} task(s)"] = partial(render_job_page, report)
    rows = [
        OverviewRow(
            id=f"{index:012x}",
            name=f"job {index}",
            user="ann",
            queue="default",
            status="tuned",
            run_count=30,
            baseline_runtime_s=90,
            tuned_runtime_s=60,
            measured_savings=Savings(index, 9 * index),
            settings=report.settings,
        )
        for index in range(1000)
    ]
    return renderers | {"1,000 jobs": partial(render_overview_page, rows)}


def measure_write_s(render_page: Callable[[], str], path: Path) -> float:
    start_s = time.perf_counter()
    save_page(path, render_page())
    return time.perf_counter() - start_s


def main() -> None:
    mrtune = str(Path(sys.executable).with_name("mrtune"))
    with tempfile.TemporaryDirectory() as directory:
        history = str(write_job(Path(directory), 90, 10))
        path = Path(directory, "page.html")
        for arguments in (["advise", history], ["report", history, "-o", str(path)]):
            samples = [measure_command([mrtune, *arguments]) for _ in range(_REPEAT_COUNT)]
            elapsed_s, memory_mb = map(median, zip(*samples, strict=True))
            print(f"{arguments[0]}, 100 tasks: {elapsed_s:.2f} s, {memory_mb:.0f} MB")
        rows = []
        with start_browser() as browser:
            for name, render_page in build_page_renderers().items():
                write_s = median(measure_write_s(render_page, path) for _ in range(_REPEAT_COUNT))
                open_page(browser, path)
                open_s = browser.execute_async_script(_TIME_TO_PAINT_SCRIPT)
                size_mb = path.stat().st_size / 1e6
                rows.append((name, f"{write_s:.2f}", f"{open_s:.2f}", f"{size_mb:.2f}"))
    print(format_table(("Page", "Written in s", "Opens in s", "MB"), rows))


if __name__ == "__main__":
    main()
