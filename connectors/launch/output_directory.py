"""The private HDFS directory that `{output}` points into: the only data that mrtune deletes."""

import io
import logging
import os
import posixpath
import re
import secrets
import struct
import subprocess
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from connectors.config.reader import SiteConf
from connectors.hdfs import FileStatus, Hdfs
from connectors.http import client
from connectors.launch.applications import KillFailedError, is_mapreduce
from connectors.launch.digest import OutputDigest, RecordSum
from connectors.launch.output_formats import UnsupportedFormatError, hash_lines, hash_records
from connectors.launch.repetition import OUTPUT_PLACEHOLDER
from connectors.launch.signals import exit_on_termination, ignore_interrupts
from connectors.yarn import Yarn
from simulator.errors import ClusterError, JobFailedError, MissingProgramError, UsageError

_DEFAULT_PARENT = ".mrtune"
_SPECIAL_CHARACTER = re.compile(r"[^\w./@+=%-]")  # to a shell, or to a job that reads the output
_GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\]")
# Its entries are named after the tags and ids of applications that could not be killed.
_WRITERS_SUBDIRECTORY = "_writers"


class OutputDirectory:
    """`name` is the same for every tuning of one command, and differs for any other command."""

    def __init__(self, site: SiteConf, parent: str | None, name: str) -> None:
        self._site = site
        self._hdfs = Hdfs(site)
        self._parent = posixpath.normpath(self._hdfs.resolve_path(parent or _DEFAULT_PARENT))
        if special := _SPECIAL_CHARACTER.search(self._parent):
            raise UsageError(
                f"--scratch must be a plain HDFS path, but {parent} has {special[0]!r}"
            )
        self.path = posixpath.join(self._parent, f"mrtune-{name}")
        self._writers_path = posixpath.join(self.path, _WRITERS_SUBDIRECTORY)

    @contextmanager
    def allocate_path(self) -> Iterator[str]:
        """Yield a path that does not exist yet, and delete it afterwards.

        After a KillFailedError it is kept, and a later call deletes it once those jobs have ended.
        """
        with exit_on_termination():
            try:
                self._check_no_writers()
                self._hdfs.delete(self.path)  # what a crash left
                self._hdfs.mkdir(self._parent, 0o755)
                self._hdfs.mkdir(self.path, 0o700)
            except client.RefusedError as error:
                raise ClusterError(
                    f"cannot create {self.path}: {error}",
                    "Give --scratch a directory that you can write to.",
                ) from None
            kill_error = None
            try:
                yield f"{self.path}/output-{secrets.token_hex(4)}"
            except KillFailedError as error:
                kill_error = error
                raise
            finally:
                with ignore_interrupts():
                    self._release_directory(kill_error)

    def compute_digest(self, path: str) -> OutputDigest:
        try:
            files = list(self._list_output_files(path))
        except client.NotFoundError:
            raise UsageError(
                f"the command wrote nothing at {OUTPUT_PLACEHOLDER}",
                "That must stand for its output path on HDFS. It may have written somewhere else.",
            ) from None
        sums = {file.path.removeprefix(path): self._sum_records(file) for file in files}
        return OutputDigest.from_files(sums)

    def _release_directory(self, kill_error: KillFailedError | None) -> None:
        logger = logging.getLogger(__name__)
        try:
            if kill_error:
                logger.warning("%s is kept, because a job may still write to it", self.path)
                for writer in (kill_error.tag, *kill_error.application_ids):
                    self._hdfs.mkdir(f"{self._writers_path}/{writer}", 0o700)
            else:
                self._hdfs.delete(self.path)
        except ClusterError as error:  # must not hide the result of the run
            logger.warning("cannot clean up %s: %s", self.path, error)

    def _check_no_writers(self) -> None:
        try:
            writers = [entry.name for entry in self._hdfs.list(self._writers_path)]
        except client.NotFoundError:
            return
        yarn = Yarn(self._site)
        for writer in writers:
            try:
                if writer.startswith("application_"):
                    applications = [yarn.fetch_application(writer)]
                else:
                    applications = yarn.list_applications(writer)
            except client.NotFoundError:
                continue
            for application in applications:
                if is_mapreduce(application) and not application.finished:
                    raise ClusterError(
                        f"{application.id}, of an earlier run, is still writing to {self.path}",
                        f"Run `yarn application -kill {application.id}`, or wait for it.",
                    )

    def _list_output_files(self, path: str) -> Iterator[FileStatus]:
        for entry in self._hdfs.list(path):
            if entry.name.startswith(("_", ".")):
                continue
            if entry.is_directory:
                yield from self._list_output_files(entry.path)
            else:
                yield entry

    def _sum_records(self, entry: FileStatus) -> RecordSum:
        if not entry.size:
            return RecordSum(0, 0)
        try:
            with self._hdfs.open(entry.path) as file:
                return RecordSum.from_hashes(
                    hash_records(entry.name, cast(io.BufferedReader, file))
                )
        except UnsupportedFormatError:
            return self._sum_records_with_hadoop(entry.path)
        except (OSError, EOFError, ValueError, zlib.error, struct.error) as error:
            raise JobFailedError(f"the output {entry.path} is corrupt: {error}") from None

    def _sum_records_with_hadoop(self, path: str) -> RecordSum:
        try:
            reader = subprocess.Popen(
                ["hadoop", "fs", "-text", _GLOB_CHARACTER.sub(r"\\\g<0>", path)],
                env={**os.environ, "HADOOP_CONF_DIR": str(self._site.directory)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError:
            raise MissingProgramError(f"reading {path} needs `hadoop` on PATH") from None
        with reader:
            assert reader.stdout
            record_sum = RecordSum.from_hashes(hash_lines(reader.stdout))
        if reader.returncode:
            raise JobFailedError(f"`hadoop fs -text` cannot decode the output {path}")
        return record_sum
