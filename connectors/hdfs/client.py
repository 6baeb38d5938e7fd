"""The HDFS client, which resolves paths and selects a transport."""

from contextlib import AbstractContextManager
from functools import cached_property
from importlib.util import find_spec
from typing import IO
from urllib.parse import urlsplit

from connectors.config.endpoints import find_nameservice
from connectors.config.reader import SiteConf
from connectors.hdfs.native import NativeHdfs
from connectors.hdfs.transport import WEBHDFS_ENABLED_KEY, FileStatus, Transport
from connectors.hdfs.web import WebHdfs
from connectors.http.addresses import get_host, get_port, is_loopback
from simulator.errors import ClusterError

_DEFAULT_RPC_PORT = "8020"


def uses_pydoop(site: SiteConf) -> bool:
    """Return whether WebHDFS is disabled and pydoop is installed.

    Hadoop 3 ignores dfs.webhdfs.enabled, so without pydoop WebHDFS may still work.
    """
    return site.get(WEBHDFS_ENABLED_KEY).lower() == "false" and bool(find_spec("pydoop"))


class Hdfs:
    """Paths are absolute, relative to the user's home directory, or URLs of fs.defaultFS."""

    def __init__(self, site: SiteConf) -> None:
        default_fs = site.get("fs.defaultFS")
        if not default_fs.startswith("hdfs://"):
            raise ClusterError(
                f"fs.defaultFS in {site.directory} is {default_fs or 'unset'}, not HDFS"
            )
        self._site = site
        self._authority = urlsplit(default_fs).netloc
        self._transport: Transport = NativeHdfs(site) if uses_pydoop(site) else WebHdfs(site)

    def list(self, path: str) -> list[FileStatus]:
        """Return a directory's entries by name, or a file's own status. Raises NotFoundError."""
        return sorted(self._transport.list(self.resolve_path(path)))

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        return self._transport.open(self.resolve_path(path))

    def mkdir(self, path: str, mode: int) -> None:
        """Create `path` and its parents. An existing directory keeps its mode."""
        self._transport.mkdir(self.resolve_path(path), mode)

    def delete(self, path: str) -> None:
        """Delete `path` recursively, bypassing the trash. A missing path is not an error."""
        self._transport.delete(self.resolve_path(path))

    def resolve_path(self, path: str) -> str:
        """Return `path` as an absolute path. Raises ClusterError for another file system's URL."""
        # Not parsed as a URL: to Hadoop, `%`, `?` and `#` are ordinary characters.
        scheme, separator, remainder = path.partition("://")
        if separator:
            authority, _, relative_path = remainder.partition("/")
            server = self._normalize_authority(authority or self._authority)
            if scheme != "hdfs" or server != self._normalize_authority(self._authority):
                raise ClusterError(
                    f"{path} is not on hdfs://{self._authority}, which HADOOP_CONF_DIR describes"
                )
            path = f"/{relative_path}"
        if not path.startswith("/"):
            path = f"{self._home_directory}/{path}"
        return path.rstrip("/") or "/"

    @cached_property
    def _home_directory(self) -> str:
        """Under Kerberos, only the NameNode knows the user that a principal maps to."""
        return self._transport.get_home_directory()

    def _normalize_authority(self, authority: str) -> str:
        if nameservice := find_nameservice(self._site, authority):
            return nameservice
        host = get_host(authority)
        port = get_port(authority) or _DEFAULT_RPC_PORT
        return f"{'localhost' if is_loopback(host) else host}:{port}"
