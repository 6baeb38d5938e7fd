"""Draws the README's picture: the recorded tuning of wordcount, as `mrtune report` draws it.

python -m benchmarks.readme_picture
"""

from pathlib import Path

from matplotlib.patches import Patch

from benchmarks import journal, peer_results, peers
from tuner.engines.mapreduce.run_details import describe_run
from tuner.report.breakdown import sum_task_s_by_phase
from tuner.report.svg import WIDE_PX, use_chart_style
from tuner.report.timeline import MeasuredPanel, draw_timeline
from tuner.store.migrations.runs_1 import parse_released_trial

OUTPUT_PATH = Path(__file__).parents[1] / "docs/images/wordcount.png"


def main() -> None:
    trials = [
        parse_released_trial(record["trial"])
        for record in peer_results.select_latest_runs(journal.read_records(peers.RESULTS_PATH))
        if record["job"] == "wordcount" and record.get("arm") in ("baseline", "tune")
    ]
    before = [describe_run(run) for run in trials[0].runs]
    after = [describe_run(run) for run in trials[-1].runs]
    panels = [
        MeasuredPanel("Wordcount with Hadoop's defaults", before),
        MeasuredPanel(f"After mrtune tune ({len(trials)} real runs)", after),
    ]
    with use_chart_style():
        figure = draw_timeline(panels, WIDE_PX)
        phases = sum_task_s_by_phase([*before, *after])
        handles = [Patch(color=phase.color, label=phase.name) for phase in phases]
        figure.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=7, frameon=False
        )
        OUTPUT_PATH.parent.mkdir(exist_ok=True)
        figure.savefig(
            OUTPUT_PATH, dpi=130, transparent=False, bbox_inches="tight", pad_inches=0.25
        )
    print(f"Wrote {OUTPUT_PATH}: {OUTPUT_PATH.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
