"""The stores of a cluster's defaults: site files, and Cloudera Manager."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from connectors.cluster_defaults.edits import Edit, Texts
from connectors.config.reader import SiteConf


@dataclass(frozen=True)
class SiteFilesAddress:
    directory: str


@dataclass(frozen=True)
class ClouderaAddress:
    url: str
    cluster: str | None  # None selects the only cluster


Address = SiteFilesAddress | ClouderaAddress

ROLLBACK_LABEL_SUFFIX = "-rollback"


class Target(Protocol):
    """A set of texts, each at a location, from which the client configuration is generated.

    A `label` identifies one change among those of all operators. The write that rolls the change
    back adds ROLLBACK_LABEL_SUFFIX to it.
    """

    @property
    def address(self) -> Address:
        """Enough to open the target again. It holds no secret."""

    @property
    def name(self) -> str: ...

    def load_site_conf(self) -> SiteConf:
        """Return the client configuration that the texts generate now."""

    def plan_edits(self, settings: Mapping[str, str]) -> list[Edit]: ...

    def list_notes(self) -> list[str]:
        """Return notes on the jobs that a change here will not reach, or not permanently."""

    def read_texts(self, locations: Collection[str]) -> Texts: ...

    def write_texts(self, old_texts: Texts, new_texts: Texts, label: str) -> None:
        """Write `new_texts`, or raise if the current ones are no longer `old_texts`."""

    def create_backups(self, texts: Texts, label: str) -> list[str]:
        """Copy the locations of `texts`, and return the paths of the copies, if any."""

    def has_backups(self, locations: Collection[str], label: str) -> bool: ...

    def delete_backups(self, locations: Collection[str], label: str) -> None:
        """Delete the copies, and the temporary files of an interrupted write."""

    def has_undeployed_changes(self) -> bool: ...

    def compute_fingerprint(self, excluded_keys: Collection[str]) -> str:
        """Return a digest of all that a deployment would ship, apart from `excluded_keys`."""

    def deploy_changes(self) -> None: ...
