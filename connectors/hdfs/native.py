"""The pydoop transport, which runs Hadoop's own client in a JVM inside this process."""

import errno
import io
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from connectors.config.reader import SiteConf
from connectors.hdfs.transport import FileStatus
from connectors.http.errors import NotFoundError, RefusedError
from simulator.errors import ClusterError, MissingProgramError

# Without -Xrs the JVM handles SIGINT and SIGTERM, and mrtune's cleanup would not run.
_JVM_OPTIONS = "-Xrs -Xmx256m -XX:TieredStopAtLevel=1 -Xss1m"
_BUFFER_BYTES = 2**16


class NativeHdfs:
    def __init__(self, site: SiteConf) -> None:
        self._conf_directory = site.directory
        self._default_fs = site.get("fs.defaultFS")

    def get_home_directory(self) -> str:
        with self._use_connection(".") as hdfs:
            return _strip_authority(hdfs.working_directory())

    def list(self, path: str) -> Iterator[FileStatus]:
        with self._use_connection(path) as hdfs:
            for entry in hdfs.list_directory(path):
                yield FileStatus(
                    path=_strip_authority(entry["name"]),
                    is_directory=entry["kind"] == "directory",
                    size=entry["size"],
                    modified_ms=entry["last_mod"] * 1000,
                    owner=entry["owner"],
                )

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with self._use_connection(path) as hdfs:
            hdfs.get_path_info(path)  # unlike open_file, prints no stack trace for a missing path
            file = hdfs.open_file(path)
        with file:
            yield io.BufferedReader(_FileReader(file, path), _BUFFER_BYTES)

    def mkdir(self, path: str, mode: int) -> None:
        with self._use_connection(path) as hdfs:
            if not (hdfs.exists(path) and hdfs.get_path_info(path)["kind"] == "directory"):
                hdfs.create_directory(path)
                hdfs.chmod(path, mode)

    def delete(self, path: str) -> None:
        with suppress(NotFoundError), self._use_connection(path) as hdfs:
            hdfs.get_path_info(path)
            hdfs.delete(path, recursive=True)

    @contextmanager
    def _use_connection(self, path: str) -> Iterator[Any]:
        """Yield pydoop's client, and convert its errors to ClusterErrors about `path`."""
        try:
            yield _connect(self._conf_directory, self._default_fs)
        except OSError as error:
            raise _convert_os_error(error, path) from None


class _FileReader(io.RawIOBase):
    """Raises ClusterError for a failed transfer, so that it is not taken for a corrupt file."""

    def __init__(self, file: Any, path: str) -> None:
        self._file = file
        self._path = path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            chunk = self._file.read(len(buffer))
        except OSError:
            raise ClusterError(f"HDFS failed while sending {self._path}") from None
        buffer[: len(chunk)] = chunk
        return len(chunk)


@cache
def _connect(conf_directory: Path, default_fs: str) -> Any:
    """Return pydoop's client. The JVM starts only once, with the first `conf_directory`.

    The environment is restored afterwards, because users' commands inherit it.
    """
    saved_environment = dict(os.environ)
    jvm_options = f"{_JVM_OPTIONS} {os.environ.get('LIBHDFS_OPTS', '')}".strip()
    os.environ.update(HADOOP_CONF_DIR=str(conf_directory), LIBHDFS_OPTS=jvm_options)
    try:
        return import_module("pydoop.hdfs").hdfs(default_fs, 0)
    except (ImportError, RuntimeError, subprocess.CalledProcessError) as error:
        raise MissingProgramError(
            f"pydoop cannot start ({error})", "It needs `hadoop` on PATH, and JAVA_HOME"
        ) from None
    finally:
        for name in os.environ.keys() - saved_environment:
            del os.environ[name]
        os.environ.update(saved_environment)


def _convert_os_error(error: OSError, path: str) -> ClusterError:
    if error.errno == errno.ENOENT:
        return NotFoundError(f"HDFS has no {path}", 404)
    if error.errno in (errno.EACCES, errno.EEXIST, errno.ENOTDIR, errno.EDQUOT):
        return RefusedError(f"HDFS refuses {path}: {error.strerror}", 403)
    return ClusterError(
        f"pydoop cannot access {path}", "Check that the NameNode of fs.defaultFS runs"
    )


def _strip_authority(url: str) -> str:
    return "/" + url.split("/", 3)[3]
