"""The permissions that `--allow` grants, for every engine."""

from __future__ import annotations

from simulator.hadoop.enums import StrEnum


class Permission(StrEnum):
    """What a change needs before mrtune may make it. The values are stored and typed by users."""

    NONE = ""
    SPLITS = "splits"
    REDUCERS = "reducers"
    COMBINE = "combine"
    SPILLS = "spills"
    UBER = "uber"
    HEARTBEAT = "heartbeat"
    NO_SPECULATION = "no-speculation"


# Each name that `--allow` takes, and the risk that keeps it off by default.
PERMISSIONS: dict[str, str] = {
    permission.value: risk
    for permission, risk in {
        Permission.SPLITS: (
            "changes what each mapper sees, which matters if it keeps state between records"
        ),
        Permission.REDUCERS: (
            "changes the number of output files, and breaks a job that needs one reducer"
        ),
        Permission.COMBINE: (
            "lets a mapper read several files, so it can no longer ask for its file's name"
        ),
        Permission.SPILLS: (
            "changes how often the job's own combiner runs, which can change its result"
        ),
        Permission.UBER: "runs all tasks in one JVM, which matters if they keep static state",
        Permission.HEARTBEAT: "adds load on the ResourceManager",
        Permission.NO_SPECULATION: "leaves no speculative attempt to replace one on a slow node",
    }.items()
}

# These affect only other tenants and other hosts, so a cluster of one host needs neither.
SINGLE_HOST_PERMISSIONS = (Permission.HEARTBEAT, Permission.NO_SPECULATION)
