"""The definition of one tunable parameter, for every engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from simulator.hadoop.enums import StrEnum
from simulator.hadoop.failures import Role
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.permissions import Permission

Settings = Mapping[str, Any]  # parameter name to a number, a boolean or one of its choices


class ParameterKind(StrEnum):
    """What a parameter controls. Rules that hold for every engine select parameters by this."""

    CONTAINER_MEMORY = "container memory"
    CONTAINER_VCORES = "container vcores"
    HEAP = "heap"
    JVM_OPTION = "JVM option"  # other than the heap
    BUFFER = "buffer"  # decides how much of the heap the framework holds
    TASK_SIZE = "task size"  # decides how much data one JVM processes
    TASK_LIMIT = "task limit"
    SPECULATION = "speculation"
    COMPRESSION = "compression"
    OTHER = "other"


@dataclass(frozen=True)
class Parameter:
    """One value that mrtune models.

    Attributes:
        name: The identifier in stored trials and published files. It never changes.
        key: The configuration key. The JVM flags of one role share a key.
        default: The engine's default, whose type is the type of every value.
        description: One sentence on what the parameter trades.
        kind: What the parameter controls.
        role: The only container that it acts on, or None if it acts on the whole job.
        permission: What `--allow` must name before the parameter may change.
        min_value: The lowest value that the engine accepts. The guard is stricter.
        max_value: The highest value that the engine accepts.
        unit: The unit of a number, for messages.
        choices: The values of a parameter that is neither a number nor a boolean.
        flag: The flag that holds the value, if `key` holds JVM options.
        min_hadoop_version: The first release that reads `key`.
    """

    name: str
    key: str
    default: Any
    description: str
    kind: ParameterKind = ParameterKind.OTHER
    role: Role | None = None
    permission: Permission = Permission.NONE
    min_value: float = 0
    max_value: float = 1
    unit: str = ""
    choices: tuple[str, ...] = ()
    flag: JvmFlag = JvmFlag.NONE
    min_hadoop_version: tuple[int, int] = (2, 6)

    @property
    def is_memory_size(self) -> bool:
        """Whether the value is the size of a container or of a heap."""
        return self.kind in (ParameterKind.CONTAINER_MEMORY, ParameterKind.HEAP)

    def encode(self, value: Any) -> float:
        """Return `value` as a number for a batch. A choice becomes its index."""
        return float(self.choices.index(value) if self.choices else value)


ParameterTable = Mapping[str, Parameter]  # by name
