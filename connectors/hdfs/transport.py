"""The interface that WebHDFS and pydoop both implement."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol

WEBHDFS_ENABLED_KEY = "dfs.webhdfs.enabled"


class FileStatus(NamedTuple):
    path: str
    is_directory: bool
    size: int
    modified_ms: int = 0
    owner: str = ""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Transport(Protocol):
    """Paths are absolute. A missing one raises NotFoundError, and a denied one RefusedError."""

    def get_home_directory(self) -> str: ...

    def list(self, path: str) -> Iterable[FileStatus]: ...

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]: ...

    def mkdir(self, path: str, mode: int) -> None: ...

    def delete(self, path: str) -> None: ...
