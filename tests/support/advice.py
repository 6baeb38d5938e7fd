"""Runs `advise` in-process on job records."""

from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tuner.advice.recommendation import recommend_with_details
from tuner.advice.run_groups import group_runs
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.tuning.objective import Objective


def advise_on(*runs, allow=(), cluster=None, strategy=None, **objective):
    """Return the detailed recommendation for `runs`, by default from the fastest search."""
    (job,) = group_runs(runs)
    origin = infer_cluster(job.comparable_runs)
    return recommend_with_details(
        job,
        origin,
        cluster or origin,
        Objective(frozenset(allow), **objective),
        strategy or CoordinateDescent(),
    )


def get_findings(advice, kind):
    return [finding for finding in advice.findings if finding.kind == kind]
