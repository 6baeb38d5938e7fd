"""Options that several commands share."""

import re
import time
from collections.abc import Collection
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from simulator.errors import MrtuneError, UsageError
from simulator.hadoop.permissions import PERMISSIONS

if TYPE_CHECKING:
    from tuner.tuning.objective import Objective

_WORKLOADS = ("search", "index", "terasort")
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(r"(\d{1,7}(?:\.\d+)?) ?(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)")


class ObjectiveName(StrEnum):
    runtime = "runtime"
    cost = "cost"
    deadline = "deadline"


Command = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND", help="The job's command line, with {output} as its output."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help=f"Allow riskier changes: {', '.join(PERMISSIONS)}. Repeat it, or use commas.",
        autocompletion=lambda: list(PERMISSIONS),
    ),
]
ObjectiveOption = Annotated[
    ObjectiveName | None,
    typer.Option(
        "--objective",
        help="Minimize the runtime (default), memory at equal runtime, or memory under a deadline.",
    ),
]
Deadline = Annotated[
    str | None, typer.Option(metavar="SPAN", help="Minimize memory within this runtime: 90s, 20m.")
]
Since = Annotated[
    str | None, typer.Option(metavar="SPAN", help="Only jobs that ended since: 12h, 7d.")
]
ClusterName = Annotated[
    str | None,
    typer.Option("--cluster", metavar="FILE|yarn", help="A YAML file of the cluster, or `yarn`."),
]
Workload = Annotated[
    str | None,
    typer.Option(
        metavar="|".join(_WORKLOADS),
        help="A built-in job instead.",
        autocompletion=lambda: _WORKLOADS,
    ),
]
Scratch = Annotated[
    str | None,
    typer.Option(metavar="HDFS_PATH", help="Where {output} goes. Default: ~/.mrtune on HDFS."),
]
Repeatable = Annotated[
    bool, typer.Option("--repeatable", help="The command is safe to run repeatedly.")
]


def parse_seconds(option: str, text: str) -> float:
    """Return the seconds in `text`, a span such as 90s or 7d that was given to `option`."""
    match = _SPAN.fullmatch(text.strip().lower())
    if not match or not float(match[1]):
        raise UsageError(f"{option} takes a time span such as 90s, 30m, 12h or 7d; not {text!r}")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2][0]]


def parse_since_ms(span: str | None) -> int | None:
    """Return the epoch milliseconds at which `span` starts, or None for all time."""
    start_s = time.time() - parse_seconds("--since", span) if span else 0
    return round(start_s * 1000) if start_s > 0 else None


def parse_permissions(allow: list[str] | None, known: Collection[str]) -> frozenset[str]:
    """Return the names in the values of `--allow`, each of which must be `known`."""
    names = frozenset(",".join(allow or ()).lower().replace(",", " ").split())
    if unknown := sorted(names.difference(known)):
        raise UsageError(f"--allow takes {', '.join(known)}; not {unknown[0]!r}")
    return names


def complete_job_names() -> list[str]:
    """Return the ids and names of stored jobs that a shell takes unquoted."""
    from tuner.store.queries import list_jobs

    try:
        words = {word for job in list_jobs() for word in (job.id, job.name)}
    except MrtuneError:
        return []
    return sorted(word for word in words if re.fullmatch(r"\w[\w.-]*", word))


def build_objective(
    allow: list[str] | None,
    objective: ObjectiveName | None,
    deadline: str | None,
    known_permissions: Collection[str] = PERMISSIONS,
) -> Objective:
    from tuner.tuning.objective import Objective

    names = parse_permissions(allow, known_permissions)
    if objective and (objective is ObjectiveName.deadline) != bool(deadline):
        raise UsageError("--objective deadline and --deadline SPAN go together")
    if deadline:
        return Objective(names, "deadline", parse_seconds("--deadline", deadline))
    return Objective(names, "cost" if objective is ObjectiveName.cost else "runtime")
