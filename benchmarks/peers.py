"""mrtune against Hadoop's defaults, a rule of thumb and Optuna, on real runs of the standard jobs.

mrtune sandbox exec -- python -m benchmarks.peers [--limit N] [JOB...]

About 300 runs, a job at a time. Every run is recorded, so on the same machine it resumes where it
stopped, and `--limit 0` only prints the results. Keep the cores free, and delete peers.jsonl.gz
when the tuner or Java has changed.
"""

import argparse
import json
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import corpus, journal, peer_results
from benchmarks.jobs import JOBS
from benchmarks.searches import Tpe
from connectors.config.reader import load_site_conf
from connectors.yarn import Yarn
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce.effective_settings import render_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.permissions import PERMISSIONS
from tuner.advice.recommendation import find_best_candidate
from tuner.oneshot.trial_runner import CommandRequest, open_runner
from tuner.store.migrations.runs_1 import parse_released_trial
from tuner.tuning.loop import TuningLoop
from tuner.tuning.objective import Objective
from tuner.tuning.policy import TuningPolicy
from tuner.tuning.state import TuningState
from tuner.tuning.trial import Trial, compute_ratios
from tuner.tuning.trial_history import TrialHistory
from tuner.wrapper.launch_metadata import Origin
from tuner.wrapper.proposal import Purpose, SettingsProposal

RESULTS_PATH = Path(__file__).with_name("peers.jsonl.gz")
TUNINGS = {
    "tune": Objective(),
    "tune, every --allow": Objective(frozenset(PERMISSIONS)),
    "tune --objective cost": Objective(kind="cost"),
}
RULE_OF_THUMB = {
    **{"sort_mb": 256, "sort_factor": 64, "slowstart": 0.8, "compress": True, "codec": "snappy"},
    **{f"{kind}_memory_mb": 2048 for kind in ("map", "reduce")},
    **{f"{kind}_heap_mb": 1639 for kind in ("map", "reduce")},
    "parallel_copies": 20,
}
TUNE_RUN_COUNT = 6
OPTUNA_RUN_COUNT = 20
REPEAT_COUNT = 3
OPTUNA_JOBS = corpus.SHORT_JOBS[:4]
ARMS = (*TUNINGS, "Optuna", "final")  # in the order of their runs
_REJECTED_COST = 10.0  # the cost that Optuna is told for a refused or a bad run


@dataclass
class JobBenchmark:
    """One job. Its methods yield the runs that are still pending, and expect each to be made."""

    job: str
    cluster: Cluster
    runs: dict[str, list[Trial]] = field(default_factory=dict)  # by who asked for them
    choices: dict[str, dict] = field(default_factory=dict)

    def get_runs(self, arm: str) -> list[Trial]:
        return self.runs.setdefault(arm, [])

    def build_state(self, trials: list[Trial], objective: Objective) -> TuningState:
        return TuningState(
            [*self.get_runs("baseline"), *trials],
            lambda queue: self.cluster,
            objective,
            TuningPolicy(),
        )

    def build_proposal(self, changes: dict) -> SettingsProposal:
        return SettingsProposal(Purpose.TRIAL if changes else Purpose.BASELINE, changes)

    def render_settings(self, proposal: SettingsProposal) -> dict[str, str]:
        if not proposal.changes:
            return {}
        return render_settings(proposal.changes, self.get_runs("baseline")[0].runs[0].conf)

    def iterate_tuning_runs(
        self, arm: str, objective: Objective
    ) -> Iterator[tuple[str, SettingsProposal]]:
        loop, later = TuningLoop(lambda queue: self.cluster, objective), ARMS[ARMS.index(arm) + 1 :]
        while True:
            for trial in (*self.get_runs("baseline"), *self.get_runs(arm)):
                loop.record_trial(trial)
            ended = any(map(self.get_runs, later))  # before the benchmark was resumed
            if ended or not (
                proposal := loop.propose_settings(TUNE_RUN_COUNT - 1 - len(self.get_runs(arm)))
            ):
                break
            yield arm, proposal
        state = loop.get_state()
        self.choices[arm] = (
            state.space.get_changes(state.confirmed_best.candidate) if state.confirmed_best else {}
        )

    def iterate_optuna_runs(self) -> Iterator[tuple[str, SettingsProposal]]:
        """Yield Optuna's runs, of which guard refusals use none. Recorded ones are replayed."""
        evaluator, baseline = self.build_state([], Objective()).evaluator, self.get_runs("baseline")
        space, recorded = evaluator.space, self.get_runs("Optuna")
        rule = [
            values.index(
                max(
                    (changes for changes in values if changes.items() <= RULE_OF_THUMB.items()),
                    key=len,
                )
            )
            for values in space.dimensions.values()
        ]
        search = Tpe(evaluator, zlib.crc32(self.job.encode()), space.origin, np.array(rule))
        costs: dict[tuple, float] = {}
        while len(costs) < OPTUNA_RUN_COUNT:
            candidate = search.ask()
            if tuple(candidate) not in costs and evaluator.evaluate(candidate[None]).safe[0]:
                if len(costs) > len(recorded):
                    yield "Optuna", self.build_proposal(space.get_changes(candidate))
                trial = [*baseline, *recorded][len(costs)]
                if trial.changes != space.get_changes(candidate):
                    raise SystemExit(f"{RESULTS_PATH} was begun with other code or another Optuna.")
                costs[tuple(candidate)] = _REJECTED_COST
                if trial.id in {clean.id for clean in TrialHistory([*baseline, trial], ()).clean}:
                    costs[tuple(candidate)] = float(
                        evaluator.objective.compute_cost(*compute_ratios(baseline, [trial]), 0)
                    )
            search.tell(costs.get(tuple(candidate), _REJECTED_COST))
        self.choices["Optuna"] = space.get_changes(np.array(min(costs, key=costs.get)))

    def iterate_pending_runs(self) -> Iterator[tuple[str, SettingsProposal]]:
        if not self.get_runs("baseline"):
            yield "baseline", SettingsProposal()
        short = self.job in corpus.SHORT_JOBS
        for arm, objective in islice(TUNINGS.items(), None if short else 1):
            yield from self.iterate_tuning_runs(arm, objective)
        self.choices["defaults"] = {}
        if short:
            advised = self.build_state([], Objective(frozenset({"splits", "spills"})))
            self.choices |= {
                "rule of thumb": RULE_OF_THUMB,
                "advise --allow splits": advised.space.get_changes(
                    find_best_candidate(advised.evaluator)
                ),
                "tune, less JVM and heartbeat": {
                    name: value
                    for name, value in self.choices["tune"].items()
                    if name != "heartbeat_ms" and PARAMETERS[name].flag in ("", "heap")
                },
            }
        if self.job in OPTUNA_JOBS:
            yield from self.iterate_optuna_runs()
        # Tuners that chose the same settings share their repeats.
        finals = {json.dumps(changes, sort_keys=True): changes for changes in self.choices.values()}
        for repeat_index in range(REPEAT_COUNT):
            for changes in list(finals.values())[:: -1 if repeat_index % 2 else 1]:
                if (
                    sum(trial.changes == changes for trial in self.get_runs("final"))
                    <= repeat_index
                ):
                    yield "final", self.build_proposal(changes)


def serialize_trial(trial: Trial) -> dict:
    """Return the form of the recorded runs, which `parse_released_trial` reads."""
    predicted_runtime_s, *predicted_range_s = trial.proposal.predicted_s or [None]
    return {
        "tag": trial.tag,
        "purpose": trial.proposal.purpose,
        "changes": trial.changes,
        "settings": trial.settings,
        "predicted_runtime_s": predicted_runtime_s,
        "predicted_range_s": predicted_range_s,
        "state": trial.state,
        "jobs": [run.to_json() for run in trial.runs],
        "job_ids": trial.application_ids,
        "output": trial.output and trial.output.to_json(),
        "diagnostics": trial.diagnostics,
        "started_ms": trial.start_ms,
        "wall_s": trial.wall_s,
        "context": "peers",
        "concludes": False,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=(*corpus.SHORT_JOBS, "long"))
    parser.add_argument("--limit", type=int, default=10**6, help="stop after so many new runs")
    arguments, site = parser.parse_args(), load_site_conf()
    cluster = Yarn(site).fetch_cluster()
    machine, remaining_count = corpus.get_machine_name(cluster), arguments.limit
    for job in arguments.jobs:
        benchmark, labels = JobBenchmark(job, cluster), {"machine": machine, "job": job}
        rows = [row for row in journal.read_records(RESULTS_PATH) if labels.items() <= row.items()]
        if not remaining_count or any("choices" in row for row in rows):
            continue
        for row in rows:
            benchmark.get_runs(row["arm"]).append(parse_released_trial(row["trial"]))
        JOBS[job].prepare()
        request = CommandRequest(command=JOBS[job].build_command(), objective=Objective())
        with open_runner(request, Origin.VALIDATE) as runner:
            runner.load_trials()  # ends a job that a stopped benchmark left running
            started = time.monotonic()
            for arm, proposal in benchmark.iterate_pending_runs():
                if not remaining_count:
                    break
                choosing_s = time.monotonic() - started
                trial = runner.run_trial(
                    proposal, benchmark.render_settings(proposal), benchmark.get_runs("baseline")
                )
                benchmark.get_runs(arm).append(trial)
                journal.append_record(
                    RESULTS_PATH,
                    labels
                    | {"arm": arm, "trial": serialize_trial(trial), "choosing_s": choosing_s},
                )
                print(f"{job}, {arm}: {trial.state} {trial.runtime_s} s (measured)", flush=True)
                remaining_count -= 1
                started = time.monotonic()
            else:
                journal.append_record(RESULTS_PATH, labels | {"choices": benchmark.choices})
    print(
        peer_results.format_results(
            peer_results.select_latest_runs(journal.read_records(RESULTS_PATH))
        )
    )


if __name__ == "__main__":
    main()
