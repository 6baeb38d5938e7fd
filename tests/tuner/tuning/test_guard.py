"""The engine-neutral guard, under the constraints of an engine that is not MapReduce."""

import numpy as np
import pytest

from simulator.hadoop.cluster import Cluster, NodeClass
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.parameter import Parameter, ParameterKind
from simulator.hadoop.permissions import Permission
from tuner.tuning.safety.guard import Guard
from tuner.tuning.safety.locks import Lock, LockReason, build_permission_lock, group_keys_by_lock

PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        Parameter("worker", "x.worker", 2048, "", ParameterKind.CONTAINER_MEMORY, Role.MAP),
        Parameter("xmx", "x.options", 1600, "", ParameterKind.HEAP, Role.MAP),
        Parameter("buffer", "x.buffer", 100, "", ParameterKind.BUFFER, Role.MAP),
        Parameter("serializer", "x.serializer", "java", "", choices=("java", "kryo", "avro")),
        Parameter("partitions", "x.partitions", 200, "", permission=Permission.REDUCERS),
        Parameter("heartbeat", "x.heartbeat", 1000, "", permission=Permission.HEARTBEAT),
    )
}
CANDIDATE_VALUES = {
    "worker": [{"worker": mb, "xmx": mb * 25 // 32} for mb in (512, 1024, 2048, 4096, 8192)],
    "buffer": [{"buffer": mb} for mb in (50, 200, 400)],
    "serializer": [{"serializer": "kryo"}, {"serializer": "avro"}],
    "partitions": [{"partitions": 400}],
    "heartbeat": [{"heartbeat": 100}],
}


class FakeConstraints:
    """An engine of one stage, whose flow is the batch with every parameter."""

    parameters = PARAMETERS

    def __init__(self, node_count=4):
        self.cluster = Cluster((NodeClass(node_count, 8192),))
        self.baseline_settings = {name: parameter.default for name, parameter in PARAMETERS.items()}

    def get_candidate_values(self, tried):
        return CANDIDATE_VALUES

    def find_locked_parameters(self):
        return {}

    def get_required_permissions(self, name, changes):
        return [PARAMETERS[name].permission] if PARAMETERS[name].permission else []

    def get_suspect_parameters(self, failure):
        return PARAMETERS

    def compute_dataflows(self, changes):
        baseline = {n: np.array([p.encode(p.default)]) for n, p in PARAMETERS.items()}
        return [baseline | changes]

    def get_requested_settings(self, flows):
        return flows[0]

    def check_safety(self, flows, permissions):
        return flows[0]["buffer"] < flows[0]["xmx"]

    def check_scalability(self, flows):
        return flows[0]["worker"] < 8192


def compute_flows(guard, changes):
    candidate = guard.space.find_candidate(changes)
    return guard.compute_dataflows(guard.space.build_batch(candidate[None]))


def list_safe_values(guard, name):
    """Return the values of the parameter `name` that are safe as the only change."""
    return [
        changes.get(name, PARAMETERS[name].default)
        for changes in guard.space.dimensions[name]
        if guard.check_safety(compute_flows(guard, changes))[0]
    ]


def test_a_parameter_is_locked_until_its_permission_is_granted():
    guard = Guard(FakeConstraints())
    assert list(guard.space.dimensions) == ["worker", "buffer", "serializer"]
    assert guard.locks["partitions"] == build_permission_lock(Permission.REDUCERS)
    assert "partitions" in Guard(FakeConstraints(), allow=["reducers"]).space.dimensions


def test_a_single_host_needs_no_permission_that_protects_other_tenants():
    assert list(Guard(FakeConstraints(node_count=1)).locks) == ["partitions"]


def test_a_lock_removes_every_value_that_changes_its_parameter():
    lock = Lock(LockReason.NOT_APPLIED, "not applied")
    guard = Guard(FakeConstraints(), also_locked={"xmx": lock})
    assert "worker" not in guard.space.dimensions
    assert group_keys_by_lock(guard.locks, PARAMETERS)["not applied"] == ["x.options"]


def test_a_range_limits_changes_but_not_the_baseline():
    guard = Guard(FakeConstraints(), ranges={"buffer": (150, 300)})
    assert list_safe_values(guard, "buffer") == [100, 200]


def test_a_proposal_must_be_safe_and_scalable():
    guard = Guard(FakeConstraints())
    unscalable = compute_flows(guard, {"worker": 8192, "xmx": 6400})
    assert guard.check_safety(unscalable)[0]
    assert not guard.check_proposals(unscalable)[0]
    unsafe = compute_flows(guard, {"worker": 512, "xmx": 400, "buffer": 400})
    assert not guard.check_proposals(unsafe)[0]


@pytest.mark.parametrize(
    ("failed", "name", "expected_values"),
    [
        ({"buffer": 200}, "buffer", [100, 50]),
        ({"serializer": "kryo"}, "serializer", ["java", "avro"]),
    ],
)
def test_a_failure_excludes_its_values_and_any_beyond_them(failed, name, expected_values):
    guard = Guard(FakeConstraints())
    guard.exclusions.add(failed, Failure(Role.MAP, FailureCause.UNKNOWN))
    assert list_safe_values(guard, name) == expected_values


def test_a_value_that_succeeded_before_is_excluded_only_in_the_failed_combination():
    guard = Guard(FakeConstraints())
    failed = {"buffer": 200, "serializer": "kryo"}
    guard.exclusions.add(failed, Failure(Role.MAP, FailureCause.UNKNOWN), proven=[{"buffer": 200}])
    assert list_safe_values(guard, "buffer") == [100, 50, 200, 400]
    assert list_safe_values(guard, "serializer") == ["java", "avro"]


@pytest.mark.parametrize(
    "cause", [FailureCause.HEAP, FailureCause.PHYSICAL_MEMORY, FailureCause.KILLED]
)
def test_a_memory_failure_of_the_baseline_stops_its_role_from_shrinking(cause):
    guard = Guard(FakeConstraints())
    guard.exclusions.add({}, Failure(Role.MAP, cause))
    assert list_safe_values(guard, "worker") == [2048, 4096, 8192]
