"""The MapReduce parameters that can cause each kind of failure."""

from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Parameter, ParameterKind
from tuner.tuning.safety.failure_exclusions import MEMORY_CAUSES


def get_suspect_parameters(failure: Failure) -> set[str]:
    """Return the names of the parameters whose change can have caused `failure`."""
    return {name for name, parameter in PARAMETERS.items() if _can_cause(parameter, failure)}


def _can_cause(parameter: Parameter, failure: Failure) -> bool:
    is_own = parameter.role == failure.role
    if failure.cause in MEMORY_CAUSES:
        is_shared_buffer = parameter.kind == ParameterKind.BUFFER and parameter.role is None
        return (
            is_own
            or parameter.kind == ParameterKind.TASK_SIZE
            or (is_shared_buffer and failure.role != Role.AM)
        )
    match failure.cause:
        case FailureCause.TIMEOUT:
            # An ApplicationMaster that is short of heap stalls, and its tasks time out.
            return (
                is_own
                or parameter.kind in (ParameterKind.TASK_SIZE, ParameterKind.COMPRESSION)
                or parameter.name == "master_heap_mb"
            )
        case FailureCause.CONTAINER_TOO_LARGE:
            return parameter.kind == ParameterKind.CONTAINER_MEMORY
        case FailureCause.CODEC:
            return parameter.kind == ParameterKind.COMPRESSION
        case FailureCause.JVM_FLAGS:
            return bool(parameter.flag)
        case FailureCause.DISK:
            # These decide how much one task writes to the local directories of one node.
            return parameter.kind in (ParameterKind.TASK_SIZE, ParameterKind.COMPRESSION)
        case FailureCause.NODE:
            return False
        case _:
            return True
