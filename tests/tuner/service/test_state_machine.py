"""Commands, the daemon, kills, clock jumps and a full disk, in seeded random order.

The cluster is simulated. The commands, the worker, the database and the published files are real.
"""

import json
import os
import random
import signal
import sys
from collections import Counter

import pytest
from prometheus_client import CollectorRegistry

from simulator.errors import MrtuneError
from tests.support.cli import invoke_mrtune
from tests.support.history_files import write_job
from tests.support.simulated_service import HEAP_ERROR
from tuner.report.from_store import build_stored_report
from tuner.service.monitoring import WorkerCollector
from tuner.store import queries
from tuner.store.publishing.pauses import read_pauses
from tuner.wrapper.settings_file import read_published_settings

STEP_COUNT = 70
STAGE_COUNTS = {"single": 1, "pipeline": 2}
HOUR_MS = 3_600_000
DAY_S = 86_400
DISK_FULL_EXIT_CODE = 3
# A kill comes just before one of these calls: a SQL statement, a commit, or a change of a file.
KILL_POINTS = {"execute", "__exit__", "replace", "unlink", "fsync"}


class Machine:
    """Each `do_` method is one step."""

    def __init__(self, service, disk, seed):
        self.service = service
        self.disk = disk
        self.random = random.Random(seed)
        self.is_disk_full = False
        self.launch_counts = Counter()  # of the runs that left a history, by job name
        self.unread_names = set()  # of the jobs whose latest history is corrupt
        self.confirmed = {}  # by job id: its settings, and its latest decision
        self.applied_count = 0
        self.history_path = write_job(service.directory, maps=20)
        service.start_daemon()

    def run_step(self):
        weights = {
            self.do_run: 14,
            self.do_run_with_failure: 1,
            self.do_run_with_corrupt_history: 2,
            self.do_tune: 1.5,
            self.do_validate: 1,
            self.do_pause: 1,
            self.do_resume: 2,
            self.do_reset: 0.5,
            self.do_apply_or_rollback: 1,
            self.do_kill_daemon: 3,
            self.do_jump_clock: 1,
            self.do_fill_or_free_disk: 6 if self.is_disk_full else 1,
        }
        (step,) = self.random.choices(list(weights), list(weights.values()))
        print(step.__name__)
        step()
        self.check_pauses()
        if not self.is_disk_full:
            self.catch_up()
            self.check_counts()
            self.check_unobserved_jobs()
            self.check_confirmed_results()
            self.check_agreement()

    def invoke(self, *arguments, allowed_exit_codes=(0,)):
        result = invoke_mrtune(*arguments)
        print(" ", *arguments[:4], "->", result.exit_code)
        if not (self.is_disk_full and result.exit_code == DISK_FULL_EXIT_CODE):
            assert result.exit_code in allowed_exit_codes, result.stderr
        return result

    def choose_name(self):
        return self.random.choice(list(STAGE_COUNTS))

    def choose_target(self):
        ids = [job.id for job in queries.list_jobs() if job.source == "run"]
        return self.random.choice([*ids, "--all"])

    def launch(self, name, **options):
        """Run the job on the cluster, and return its histories."""
        service = self.service
        stamp = service.launch(name, delay_ms=HOUR_MS)
        size = self.random.uniform(0.9, 1.1)
        runs = [
            service.add_history(stamp, service.simulate_launch(stamp, size=size, **options))
            for _ in range(1 if options else STAGE_COUNTS[name])
        ]
        service.end_launch(stamp, succeeded=not options)
        self.launch_counts[name] += 1
        self.unread_names.discard(name)
        return runs

    def restart_daemon(self):
        try:
            self.service.start_daemon()
        except MrtuneError:
            assert self.is_disk_full

    def catch_up(self):
        for _ in range(3):  # a history is skipped at its third attempt
            self.service.run_daemon()
            self.service.clock.advance(300_000)
        if self.service.worker.errors:  # hourly work that failed on the full disk
            self.restart_daemon()
        assert not self.service.worker.errors

    def do_run(self):
        self.launch(self.choose_name())
        self.service.run_daemon()

    def do_run_with_failure(self):
        self.launch(self.choose_name(), failure=self.random.choice([HEAP_ERROR, "exit code 1"]))

    def do_run_with_corrupt_history(self):
        tuned_names = [
            job.name for job in queries.list_jobs() if job.source == "run" and job.settings
        ]
        name = self.random.choice(sorted(tuned_names) or list(STAGE_COUNTS))
        self.service.corrupt_ids.add(self.launch(name)[-1].job_id)
        self.unread_names.add(name)

    def do_tune(self):
        options = self.random.choice([[], ["--name", "single"]])
        result = self.invoke(
            "tune", *options, "--runs", "4", "--repeatable", "--", *self.service.get_command()
        )
        if options and result.stdout:
            self.unread_names.discard("single")

    def do_validate(self):
        if self.random.random() < 0.3:
            self.service.get_output = lambda settings: "other" if settings else "records"
        command = self.service.get_command()
        self.invoke(
            "validate", "--pairs", "2", "--repeatable", "--", *command, allowed_exit_codes=(0, 9)
        )
        self.service.get_output = lambda settings: "records"

    def do_pause(self):
        assert self.invoke("pause", self.choose_target()).exit_code == 0
        self.check_pauses()
        self.service.worker.run_maintenance()  # publishes every job again

    def do_resume(self):
        paused_ids = sorted(read_pauses(self.disk.path).job_ids)
        target = self.random.choice(paused_ids) if paused_ids else self.choose_target()
        self.invoke("resume", "--all" if target == "all" else target)

    def do_reset(self):
        if (target := self.choose_target()) != "--all":
            self.invoke("reset", target)

    def do_apply_or_rollback(self):
        if self.applied_count and self.random.random() < 0.6:
            assert self.invoke("rollback", "--yes").exit_code == 0
            self.applied_count -= 1
        else:
            definition = f"mapreduce.task.io.sort.factor={20 + self.applied_count}"
            result = self.invoke("apply", self.history_path, "-D", definition, "--yes")
            self.applied_count += result.exit_code == 0

    def do_kill_daemon(self):
        """Let a forked daemon read a new run, and SIGKILL it at a random step."""
        self.launch(self.choose_name())
        remaining_count = self.random.randrange(1, 120)

        def count_down(frame, event, function):
            nonlocal remaining_count
            if event == "c_call" and getattr(function, "__name__", "") in KILL_POINTS:
                remaining_count -= 1
                if not remaining_count:
                    os.kill(os.getpid(), signal.SIGKILL)

        if not (pid := os.fork()):
            try:
                sys.setprofile(count_down)
                self.service.run_daemon()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        self.restart_daemon()

    def do_jump_clock(self):
        self.service.clock.error_s = self.random.choice([0, 0, -3600, 100 * DAY_S, -100 * DAY_S])
        print("  by", self.service.clock.error_s)
        if self.random.random() < 0.5:
            self.restart_daemon()
        self.service.worker.run_maintenance()

    def do_fill_or_free_disk(self):
        self.is_disk_full = not self.is_disk_full
        if self.is_disk_full:
            self.disk.fill()
        else:
            self.disk.free()
            self.service.worker.check_cluster()

    def check_pauses(self):
        published_ids = self.service.read_published_files().keys()
        assert not [
            job for job in queries.list_jobs() if job.status == "paused" and job.id in published_ids
        ]

    def check_counts(self):
        jobs = queries.list_jobs()
        counts = Counter({job.name: job.run_count for job in jobs if job.source == "run"})
        assert counts == self.launch_counts
        assert not [job for job in jobs if job.source == "history"]  # as trials would be

    def check_unobserved_jobs(self):
        for name in self.unread_names:
            published = self.read_published(queries.find_job(name))
            assert not published or not (published.best.changes or published.trial.changes)

    def check_confirmed_results(self):
        """Settings stay until a decision is logged, whose reason is more than the usual one."""
        for job in queries.list_jobs():
            decisions = self.invoke("show", job.id, "--json").parse_json()["decisions"]
            settings, last_decision = self.confirmed.get(job.id, ({}, None))
            if settings and not job.settings:
                new_decisions = decisions[len(decisions) - decisions[::-1].index(last_decision) :]
                withdrawal = next(entry for entry in new_decisions if not entry["settings"])
                words = (
                    "because",
                    "`validate` rejected",
                    "`tune` confirmed nothing",
                    "earlier result",
                )
                assert any(word in withdrawal["reason"] for word in words), withdrawal
            self.confirmed[job.id] = (job.settings, decisions[-1] if decisions else None)

    def check_agreement(self):
        jobs = invoke_mrtune("jobs", "--json").parse_json_lines()
        for job in jobs:
            shown = invoke_mrtune("show", job["id"], "--json").parse_json()
            counted_origins = ("run",) if job["source"] == "run" else ("tune", "validate")
            run_count = sum(run["origin"] in counted_origins for run in shown["runs"])
            assert {key: shown[key] for key in job} | {"runs": run_count} == job

            exported = invoke_mrtune("export", job["id"], "--json")
            assert (json.loads(exported.stdout) if exported.stdout else {}) == job["settings"]
            assert bool(exported.exit_code) == (not job["settings"])

            summary = queries.find_job(job["id"])
            report = build_stored_report(summary)
            assert (report.status, report.settings) == (job["status"], job["settings"])
            assert report.run_count == job["runs"]
            assert (report.best and report.best.runtime_s) == job["best_runtime_s"]

            if job["source"] == "run" and job["status"] != "paused":
                published = self.read_published(summary)
                assert bool(published and published.best.changes) == bool(job["settings"])
            if job["source"] == "run" and job["status"] == "tuned":
                assert self.service.compute_context(job["name"]) == published.context

        registry = CollectorRegistry()
        registry.register(WorkerCollector(self.service.worker))
        for status, count in Counter(job["status"] for job in jobs).items():
            assert registry.get_sample_value("mrtune_jobs", {"status": status}) == count
        saved_s = registry.get_sample_value("mrtune_saved_seconds")
        assert saved_s == pytest.approx(sum(job["saved_s"] for job in jobs))

    def read_published(self, job):
        return read_published_settings(self.service.published_directory, job.id)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "seed",
    [
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3)),
        *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(3, 25)),
    ],
)
def test_the_invariants_hold_in_any_order(service, small_disk, monkeypatch, seed):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))
    machine = Machine(service, small_disk, seed)
    for _ in range(STEP_COUNT):
        machine.run_step()
    assert machine.launch_counts.total() > STEP_COUNT / 3
