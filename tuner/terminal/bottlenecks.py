"""The words for a phase's limiting resources."""

from collections.abc import Sequence

from simulator.mapreduce.bottlenecks import Bottlenecks, Resource

_RESOURCE_LABELS = {
    Resource.CPU: "CPU",
    Resource.DISK: "disk",
    Resource.NETWORK: "network",
    Resource.CONTAINERS: "the number of containers",
    Resource.JOB_WAITS: "waits in the job's code",
}


def describe_bottlenecks(bottlenecks: Bottlenecks) -> str:
    text = f"Its maps are limited by {_list_resources(bottlenecks['maps'])}"
    if "reduces" in bottlenecks:
        text += f", and its reducers by {_list_resources(bottlenecks['reduces'])}"
    return f"{text} (simulated)."


def _list_resources(resources: Sequence[Resource]) -> str:
    return " or ".join(_RESOURCE_LABELS[resource] for resource in resources)
