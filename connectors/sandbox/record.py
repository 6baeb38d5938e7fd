"""The options and ports of the sandbox's last start."""

import json
from dataclasses import asdict, dataclass, field, replace

from connectors.local.files import write_atomically
from connectors.sandbox import site_files
from connectors.sandbox.hosts.plan import MASTER_HOST, HostPlan
from connectors.sandbox.layout import Layout
from connectors.sandbox.ports import HOST
from connectors.sandbox.releases import DEFAULT_HADOOP, DEFAULT_SCHEDULER, RELEASES

_WEB_KEYS = {
    "namenode": site_files.NAMENODE_WEB,
    "resourcemanager": site_files.RESOURCEMANAGER_WEB,
    "historyserver": site_files.HISTORY_WEB,
}


@dataclass
class StartRecord:
    """It is stored by these field names. Whether daemons run is never read from here."""

    ready: bool = False
    nodes: int = 1
    ports: dict[str, int] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    hadoop: str | None = None  # the --hadoop option
    version: str = RELEASES[DEFAULT_HADOOP].version  # of the distribution that was started
    scheduler: str = DEFAULT_SCHEDULER
    hosts: HostPlan | None = None

    @classmethod
    def read(cls, layout: Layout) -> StartRecord:
        try:
            stored = json.loads((layout.root / "record.json").read_text())
            record = cls(**{"version": "3.4.2", **stored})  # mrtune 0.1 ran no other
            return replace(record, hosts=record.hosts and HostPlan(*record.hosts))
        except FileNotFoundError, ValueError, TypeError:
            return cls()  # never started, or corrupt

    def write(self, layout: Layout) -> None:
        write_atomically(layout.root / "record.json", json.dumps(asdict(self), indent=2).encode())

    @property
    def master_host(self) -> str:
        return MASTER_HOST if self.hosts else HOST

    def get_urls(self) -> dict[str, str]:
        host = self.master_host
        return {name: f"http://{host}:{self.ports[key]}" for name, key in _WEB_KEYS.items()}

    def get_layout(self) -> Layout:
        host_count = self.hosts.worker_count if self.hosts else None
        return Layout(hadoop=self.hadoop or DEFAULT_HADOOP, host_count=host_count)
