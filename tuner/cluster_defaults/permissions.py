"""The names that `apply --allow` takes."""

from enum import StrEnum

from simulator.hadoop.permissions import PERMISSIONS, Permission


class DefaultsPermission(StrEnum):
    """Those that no other command has."""

    SLOWDOWN = "slowdown"
    MEMORY = "memory"
    COLLECTOR = "collector"


# Each name, and the risk that keeps it off by default.
RISKS: dict[str, str] = {
    DefaultsPermission.SLOWDOWN.value: (
        "can slow an unseen job, such as one with longer tasks or more input"
    ),
    DefaultsPermission.MEMORY.value: (
        "resizes containers, heaps or buffers, which can slow or fail an unseen job"
    ),
    DefaultsPermission.COLLECTOR.value: (
        "can slow an unseen job, and stops a JVM that gets a second collector, as in Hive on Tez"
    ),
    **{name: risk for name, risk in PERMISSIONS.items() if name != Permission.COMBINE},
    Permission.SPILLS.value: (
        "changes how often an unseen job's own combiner runs, which can change its result"
    ),
}
