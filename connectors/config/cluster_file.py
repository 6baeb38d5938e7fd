"""Reads the YAML file in which an operator describes a cluster."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from connectors.config.yaml_file import Integer, Number, load_yaml, normalize_key
from simulator.errors import ConfigurationError
from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.conf_values import parse_size_bytes
from simulator.units import MB

_NUMBER = re.compile(r"\d+(\.\d+)?")
_RATE = re.compile(
    r"(?P<amount>\d*\.?\d+)\s*(?P<prefix>[kmg])i?(?P<unit>(bit|be|b)(/s|ps)?)", re.IGNORECASE
)
_PREFIX_EXPONENTS = {"k": 1, "m": 2, "g": 3}
_UNIT_SUFFIXES = {"_mb": "MB", "_mb_s": "MB/s"}  # of keys, as in `memory_mb: 16384`


def _parse_size_mb(value: Any, min_unitless_mb: int) -> int:
    """Return a size in MB. A number without a unit is ambiguous below `min_unitless_mb`."""
    text = str(value).strip()
    if text.isdecimal():
        if int(text) < min_unitless_mb:
            raise ValueError(f"{text} could be MB or GB: write {text}GB or {text}MB")
        return int(text)
    size_bytes = parse_size_bytes(text)
    if size_bytes is None or size_bytes < MB:
        raise ValueError("write a size such as 16GB or 16384")
    return size_bytes // MB


def _parse_rate_mb_s(value: Any, is_link: bool) -> float:
    """Return a rate in MB/s. Links are rated in bits and disks in bytes, so units must be clear."""
    text = str(value).strip()
    if not is_link and _NUMBER.fullmatch(text):
        return float(text)
    if match := _RATE.fullmatch(text):
        amount = float(match["amount"])
        exponent = _PREFIX_EXPONENTS[match["prefix"].lower()]
        unit = match["unit"]
        if unit.startswith("B") and unit.lower() in ("b/s", "bps"):
            return amount * 1024.0**exponent / MB
        if is_link and unit.lower() != "b":  # a bare `10GB` may mean either
            return amount * 1000.0**exponent / 8 / MB
    raise ValueError(f"write a rate such as {'10Gb/s or 1200MB/s' if is_link else '200MB/s'}")


def _parse_share(value: Any) -> float:
    text = str(value).strip()
    number = text.removesuffix("%").strip()
    if not re.fullmatch(r"\d*\.?\d+", number):
        raise ValueError("write a share such as 0.25 or 25%")
    if text.endswith("%"):
        return float(number) / 100
    if float(number) > 1:
        raise ValueError(f"write a share up to 1, or {number}%")
    return float(number)


_SIZE_RANGE = Field(le=2**31)
_RATE_RANGE = Field(ge=0.01, le=1e7)
_ContainerSize = Annotated[
    int, BeforeValidator(lambda size: _parse_size_mb(size, 128)), _SIZE_RANGE
]
_NodeSize = Annotated[int, BeforeValidator(lambda size: _parse_size_mb(size, 1025)), _SIZE_RANGE]
_DiskRate = Annotated[
    float, BeforeValidator(lambda rate: _parse_rate_mb_s(rate, False)), _RATE_RANGE
]
_LinkRate = Annotated[
    float, BeforeValidator(lambda rate: _parse_rate_mb_s(rate, True)), _RATE_RANGE
]
_Count = Annotated[Integer, Field(ge=1, le=1_000_000)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        fields: dict[str, Any] = {}
        for key, value in section.items():
            name = normalize_key(key)
            for suffix, unit in _UNIT_SUFFIXES.items():
                if name.endswith(suffix):
                    name = name.removesuffix(suffix)
                    value = f"{value}{unit}" if _NUMBER.fullmatch(str(value)) else value
            if name in fields:
                raise ValueError(f"{name} is given twice")
            fields[name] = value
        return cls._expand_shorthand(fields)

    @classmethod
    def _expand_shorthand(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


class _NodeSection(_Section):
    count: _Count
    memory: _NodeSize
    cores: _Count | None = None
    vcores: _Count | None = None
    speed: Number = Field(1.0, ge=0.01, le=100)
    disk_read: _DiskRate | None = None
    disk_write: _DiskRate | None = None
    network: _LinkRate | None = None

    def build_node_class(self) -> NodeClass:
        vcores = self.vcores or self.cores or NodeClass.vcores
        hardware = (self.cores, self.speed, self.disk_read, self.disk_write, self.network)
        return NodeClass(self.count, self.memory, vcores, *hardware)


class _SchedulerSection(_Section):
    minimum: _ContainerSize | None = None
    maximum: _ContainerSize | None = None
    step: _ContainerSize | None = None
    maximum_vcores: _Count | None = None
    counts_vcores: bool | None = None

    def build_scheduler(self, base: Scheduler) -> Scheduler:
        return replace(
            base,
            minimum_mb=self.minimum or base.minimum_mb,
            maximum_mb=self.maximum or base.maximum_mb,
            step_mb=self.step or self.minimum or base.step_mb,
            maximum_vcores=self.maximum_vcores or base.maximum_vcores,
            counts_vcores=base.counts_vcores if self.counts_vcores is None else self.counts_vcores,
        )


class _ClusterFile(_Section):
    nodes: list[_NodeSection] = Field(min_length=1, max_length=100)
    racks: _Count = 1
    uplink: _LinkRate | None = None
    queue_share: Annotated[float, BeforeValidator(_parse_share), Field(gt=0, le=1)] = 1.0
    scheduler: _SchedulerSection | None = None

    @classmethod
    def _expand_shorthand(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Accept one node class without a list, or at the top level with `nodes` as its count."""
        nodes = fields.get("nodes")
        if isinstance(nodes, int | str):
            node_keys = [name for name in fields if name not in cls.model_fields]
            nodes = {"count": nodes} | {name: fields.pop(name) for name in node_keys}
        return {**fields, "nodes": [nodes]} if isinstance(nodes, dict) else fields


def read_cluster(path: Path, base: Cluster) -> Cluster:
    """Return the cluster in `path`, with `base`'s Hadoop version and omitted scheduler rules."""
    file = load_yaml(path, _ClusterFile)
    scheduler = base.scheduler
    if file.scheduler:
        scheduler = file.scheduler.build_scheduler(scheduler)
        if scheduler.minimum_mb > scheduler.maximum_mb:
            raise ConfigurationError(
                f"{path}: the scheduler's minimum ({scheduler.minimum_mb} MB) "
                f"is above its maximum ({scheduler.maximum_mb} MB)"
            )
    return Cluster(
        nodes=tuple(section.build_node_class() for section in file.nodes),
        scheduler=scheduler,
        racks=file.racks,
        uplink_mb_s=file.uplink,
        queue_share=file.queue_share,
        hadoop_version=base.hadoop_version,
    )
