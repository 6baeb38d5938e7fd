"""Ranks many jobs by what their recommendations would have saved."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from simulator.errors import HistoryError
from simulator.hadoop.cluster import Cluster
from tuner.advice.recommendation import recommend_settings
from tuner.advice.results import GroupSavings, Recommendation
from tuner.advice.run_groups import RunGroup
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.terminal.formatting import report_progress
from tuner.tuning.objective import Objective

_MIN_JOBS_PER_PROCESS = 50  # fewer do not repay the start of a process
_MAX_PROCESS_COUNT = 8
_PROGRESS_INTERVAL = 200  # jobs


def rank_recommendations(
    jobs: Sequence[RunGroup],
    origins: Sequence[Cluster],
    clusters: Sequence[Cluster],
    objective: Objective,
) -> list[Recommendation]:
    """Return a recommendation for each job that can have one, the largest saving first.

    `jobs[i]` ran on `origins[i]`, and gets settings for `clusters[i]`. The other jobs are named on
    standard error.
    """
    recommendations = []
    for result in _recommend_for_all(jobs, origins, clusters, objective):
        if isinstance(result, HistoryError):
            report_progress(f"mrtune: no advice: {result}")
        else:
            recommendations.append(result)
    if not recommendations:
        raise HistoryError("none of these jobs has a run that advice can be made from")
    return _sort_by_savings(recommendations)


def sum_savings(recommendations: Sequence[Recommendation], grouped_by: str) -> list[GroupSavings]:
    """Return the savings of each "user" or "queue", the largest first."""
    groups = defaultdict(list)
    for recommendation in recommendations:
        groups[getattr(recommendation, grouped_by)].append(recommendation)
    totals = [
        GroupSavings(
            grouped_by=grouped_by,
            name=name,
            job_count=len(members),
            run_count=sum(member.run_count for member in members),
            saving_s=round(sum(member.saving_s for member in members), 1),
            saving_gb_s=round(sum(member.saving_gb_s for member in members), 1),
        )
        for name, members in groups.items()
    ]
    return _sort_by_savings(totals)


def _recommend_for_all(
    jobs: Sequence[RunGroup],
    origins: Sequence[Cluster],
    clusters: Sequence[Cluster],
    objective: Objective,
) -> list[Recommendation | HistoryError]:
    recommend = partial(_try_recommend, objective)
    process_count = _count_processes(len(jobs))
    if process_count <= 1:
        return list(map(recommend, jobs, origins, clusters, strict=True))

    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    report_progress(f"Simulating {len(jobs):,} different jobs")
    results = []
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as pool:
        for result in pool.map(recommend, jobs, origins, clusters, chunksize=10):
            results.append(result)
            if len(results) % _PROGRESS_INTERVAL == 0:
                report_progress(f"Simulated {len(results):,} of {len(jobs):,}")
    return results


def _count_processes(job_count: int) -> int:
    from connectors.local.host_info import count_usable_cores  # slow to import

    return min(job_count // _MIN_JOBS_PER_PROCESS, count_usable_cores(), _MAX_PROCESS_COUNT)


def _try_recommend(
    objective: Objective, job: RunGroup, origin: Cluster, cluster: Cluster
) -> Recommendation | HistoryError:
    try:
        # Descent needs more evaluations than the DQN but less time, which counts over many jobs.
        return recommend_settings(job, origin, cluster, objective, CoordinateDescent())
    except HistoryError as error:
        return error


def _sort_by_savings[Row: (Recommendation, GroupSavings)](rows: Sequence[Row]) -> list[Row]:
    """Sort by the row's share of all time saved plus its share of all memory saved."""
    total_s = sum(max(row.saving_s, 0) for row in rows) or 1
    total_gb_s = sum(max(row.saving_gb_s, 0) for row in rows) or 1
    return sorted(rows, key=lambda row: -row.saving_s / total_s - row.saving_gb_s / total_gb_s)
