"""The tables of `benchmarks.peers`. A job counts once all its runs are made, gain or not."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import stats

from tuner.store.migrations.runs_1 import parse_released_trial
from tuner.terminal.formatting import format_table
from tuner.tuning.trial import Trial
from tuner.tuning.trial_history import TrialHistory

ADVISE = "advise --allow splits"
COMPARISONS = (
    ("tune", "defaults"),
    ("tune, less JVM and heartbeat", "defaults"),
    ("tune, every --allow", "defaults"),
    (ADVISE, "defaults"),
    ("tune --objective cost", "defaults"),
    ("rule of thumb", "defaults"),
    ("Optuna", "defaults"),
    ("tune", "rule of thumb"),
    ("tune", "Optuna"),
    (ADVISE, "tune"),
)


def pool_ratios(pairs: list[tuple[list[float], list[float]]]) -> tuple[float, float, float]:
    """Return the geometric mean of the jobs' ratios, and its 95% interval from the repeats."""
    sides = [np.log(side) for pair in pairs for side in pair]
    mean = np.mean(
        [np.log(reference_arm).mean() - np.log(arm).mean() for arm, reference_arm in pairs]
    )
    degrees_of_freedom = sum(len(side) - 1 for side in sides)
    variance = sum(side.var() * len(side) for side in sides) / degrees_of_freedom
    error = np.sqrt(variance * sum(1 / len(side) for side in sides)) / len(pairs)
    return tuple(np.exp(mean + stats.t.ppf([0.5, 0.025, 0.975], degrees_of_freedom) * error))


def _format_ratio(ratio: tuple[float, float, float]) -> str:
    return "{:.2f} ({:.2f}-{:.2f})".format(*ratio)


def select_latest_runs(rows: list[dict]) -> list[dict]:
    """Return each job's runs from the machine that finished it last, so no ratio spans two."""
    machines = {row["job"]: row["machine"] for row in rows if "choices" in row}
    return [row for row in rows if row["machine"] == machines.get(row["job"])]


class Results:
    def __init__(self, rows: list[dict]) -> None:
        self.choices = {row["job"]: row["choices"] for row in rows if "choices" in row}
        self.runs: dict[tuple[str, str], list[Trial]] = defaultdict(list)
        for row in rows:
            if "trial" in row:
                self.runs[row["job"], row["arm"]].append(parse_released_trial(row["trial"]))

    def list_repeats(self, job: str, arm: str) -> list[Trial]:
        return [t for t in self.runs[job, "final"] if t.changes == self.choices[job][arm]]

    def list_search_runs(self, job: str, arm: str) -> list[Trial]:
        arm_runs = self.runs[job, arm]
        return [*self.runs[job, "baseline"], *arm_runs] if arm_runs or arm == ADVISE else []

    def find_problem(self, job: str, trial: Trial) -> str | None:
        history = TrialHistory([self.runs[job, "baseline"][0], trial], ())
        if not trial.succeeded or history.find_caused_failures(trial):
            return "failed"
        first = self.runs[job, "baseline"][0].output
        differs = history.has_changed_output(trial) or not trial.output.has_same_records(first)
        return "changed" if differs else None

    def list_values(self, job: str, arm: str, name: str = "runtime_s") -> list[float]:
        """Return `name` of the successful repeats: a run that fails early is no gain."""
        return [
            getattr(t, name) for t in self.list_repeats(job, arm) if not self.find_problem(job, t)
        ]

    def list_compared_jobs(self, arm: str, reference_arm: str) -> list[str]:
        return [
            job
            for job in self.choices
            if {arm, reference_arm} <= self.choices[job].keys()
            and min(len(self.list_values(job, arm)) for arm in (arm, reference_arm)) > 1
        ]

    def compute_ratio(
        self, jobs: list[str], arm: str, reference_arm: str, name: str = "runtime_s"
    ) -> tuple:
        return pool_ratios(
            [[self.list_values(job, arm, name) for arm in (arm, reference_arm)] for job in jobs]
        )

    def sum_cluster_s(self, job: str, arm: str) -> float:
        return sum(trial.runtime_s or trial.wall_s for trial in self.list_search_runs(job, arm))

    def iterate_arm_rows(self, job: str) -> Iterator[tuple]:
        for arm in self.choices[job]:
            search, seconds = self.list_search_runs(job, arm), self.list_values(job, arm)
            problems = [
                self.find_problem(job, trial) for trial in (*search, *self.list_repeats(job, arm))
            ]
            measured: tuple = ("-",) * 3
            if len(seconds) > 1:
                measured = (
                    round(np.mean(seconds), 1),
                    ""
                    if arm == "defaults"
                    else _format_ratio(self.compute_ratio([job], arm, "defaults")),
                    round(np.mean(self.list_values(job, arm, "memory_gb_s"))),
                )
            search_cost = len(search), round(self.sum_cluster_s(job, arm))
            yield arm, *measured, *search_cost, problems.count("failed"), problems.count("changed")

    def iterate_comparison_rows(self) -> Iterator[tuple]:
        for arms in COMPARISONS:
            if jobs := self.list_compared_jobs(*arms):
                ratios = (
                    self.compute_ratio(jobs, *arms, name) for name in ("runtime_s", "memory_gb_s")
                )
                yield *arms, len(jobs), *map(_format_ratio, ratios)

    def describe_shares(self) -> Iterator[str]:
        if jobs := self.list_compared_jobs(ADVISE, "tune"):
            advised, tuned = (
                1 - 1 / self.compute_ratio(jobs, a, "defaults")[0] for a in (ADVISE, "tune")
            )
            yield f"advise saves {advised / tuned:.0%} of the time that tune saves."
        if jobs := self.list_compared_jobs("tune", "Optuna"):
            shares = [
                self.sum_cluster_s(job, "tune") / self.sum_cluster_s(job, "Optuna") for job in jobs
            ]
            yield f"tune takes {stats.gmean(shares):.0%} of Optuna's cluster time."


def format_results(rows: list[dict]) -> str:
    results, machines = Results(rows), {row["job"]: row["machine"] for row in rows}
    job_header = ("Seconds", "Times faster", "GB-s", "Runs", "Cluster s", "Failed", "Changed")
    overall = ("Against", "Jobs", "Times faster", "Times leaner")
    choosing = [row["choosing_s"] for row in rows if row.get("arm", "").startswith("tune")]
    return "\n\n".join(
        [
            *(
                f"Measured on {machine}\n"
                + format_table((job, *job_header), list(results.iterate_arm_rows(job)))
                for job, machine in machines.items()
            ),
            format_table(("Settings by", *overall), list(results.iterate_comparison_rows())),
            *results.describe_shares(),
            f"Choosing one of tune's runs took {max(choosing, default=0):.1f} s at most.",
        ]
    )
