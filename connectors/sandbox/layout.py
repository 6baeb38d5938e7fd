"""The sandbox's directories."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from connectors.local.state_directory import ensure_state_directory
from connectors.sandbox.releases import DEFAULT_HADOOP
from simulator.errors import ConfigurationError


@dataclass(frozen=True)
class Layout:
    root: Path = field(default_factory=lambda: ensure_state_directory() / "sandbox")
    hadoop: str = DEFAULT_HADOOP
    host_count: int | None = None  # of --hosts

    @property
    def hdfs(self) -> Path:
        """The files and job history, which persist. Each release and host count has its own."""
        name = "hdfs" if self.hadoop == DEFAULT_HADOOP else f"hdfs-{self.hadoop}"
        return self.root / (f"{name}-{self.host_count}-hosts" if self.host_count else name)

    @property
    def run(self) -> Path:
        """Everything that each start recreates."""
        return self.root / "run"

    @property
    def conf(self) -> Path:
        return self.run / "conf"

    @property
    def bin(self) -> Path:
        return self.run / "bin"

    @property
    def tmp(self) -> Path:
        return self.run / "tmp"

    @property
    def logs(self) -> Path:
        return self.run / "logs"

    def get_log_path(self, daemon: str) -> Path:
        return self.logs / f"{daemon}.log"

    def get_node_directory(self, number: int) -> Path:
        return self.run / f"node-{number}"


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().resolve() / "mrtune"


def require_plain_path(path: Path, variable: str) -> None:
    """Reject special characters: YARN puts paths unquoted into scripts, URIs and lists."""
    if special := re.search(r"[^\w./@+-]", str(path), re.ASCII):
        raise ConfigurationError(
            f"Hadoop cannot run from {path}, because of the {special[0]!r} in it",
            f"Set {variable} to a path of plain letters, digits, dots and dashes.",
        )
