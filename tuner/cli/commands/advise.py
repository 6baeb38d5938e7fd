"""`mrtune advise`: settings from finished jobs, with no new run."""

from enum import StrEnum
from typing import Annotated

import typer

from tuner.cli import options


class GroupingKey(StrEnum):
    USER = "user"
    QUEUE = "queue"


def advise(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE", help="As for `inspect`. Default: the cluster's jobs."),
    ] = None,
    allow: options.Allow = None,
    objective_name: options.ObjectiveOption = None,
    deadline: options.Deadline = None,
    since: options.Since = None,
    grouped_by: Annotated[
        GroupingKey | None, typer.Option("--by", help="Sum the savings for each user or queue.")
    ] = None,
    cluster_name: options.ClusterName = None,
    as_json: options.Json = False,
) -> None:
    """Advise on one job's settings, or rank many jobs by what they would save.

    \b
    Examples:
      mrtune advise job_1700000000000_0042
      mrtune advise --since 7d --by user
    """
    import json

    from tuner.advice.history_loader import get_origin_cluster, load_named_cluster, read_jobs
    from tuner.advice.ranking import rank_recommendations, sum_savings
    from tuner.advice.recommendation import recommend_with_details
    from tuner.engines.mapreduce.search import create_search_strategy
    from tuner.terminal.advice import format_advice, format_group_ranking, format_job_ranking

    sources = sources or ["cluster"]
    objective = options.build_objective(allow, objective_name, deadline)
    jobs = read_jobs(sources, options.parse_since_ms(since))
    origins = [get_origin_cluster(job, sources) for job in jobs]
    clusters = origins
    if cluster_name:
        clusters = [
            load_named_cluster(cluster_name, origin, job.latest.queue)
            for job, origin in zip(jobs, origins, strict=True)
        ]

    if len(jobs) == 1 and not grouped_by:
        strategy = create_search_strategy()
        advice = recommend_with_details(jobs[0], origins[0], clusters[0], objective, strategy)
        records = [advice.to_json()]
        text = format_advice(advice)
    elif grouped_by:
        groups = sum_savings(rank_recommendations(jobs, origins, clusters, objective), grouped_by)
        records = [group.to_json() for group in groups]
        text = format_group_ranking(groups)
    else:
        recommendations = rank_recommendations(jobs, origins, clusters, objective)
        records = [recommendation.to_json() for recommendation in recommendations]
        text = format_job_ranking(recommendations)
    typer.echo("\n".join(map(json.dumps, records)) if as_json else text)
