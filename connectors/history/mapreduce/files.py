"""Reads one job from its history file and its configuration file, local or remote."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from connectors.config.reader import parse_properties
from connectors.config.xml_parser import MAX_FILE_BYTES
from connectors.history.mapreduce.event_parser import parse_events
from connectors.history.mapreduce.events import CorruptHistoryError, read_events
from connectors.history.mapreduce.file_names import get_conf_file_names, redact_file_names
from connectors.history.mapreduce.job_conf import JobConf, attach_conf, extract_job_conf
from connectors.history.mapreduce.limits import COMMAND_LIMITS, ReadLimits
from simulator.errors import ConfigurationError, HistoryError
from simulator.hadoop.mapreduce.records import JobRun

ErrorHandler = Callable[[HistoryError], None]


class JobReference(NamedTuple):
    location: str  # a file's path, or a job id
    read: Callable[[], JobRun]


def read_job(path: Path) -> JobRun:
    """Return the job in a local .jhist file, with the configuration beside it if there is one."""
    with _wrap_read_errors(str(path)), path.open("rb") as file:
        run = parse_history(file, str(path))
    for file_name in get_conf_file_names(run.job_id):
        conf_path = path.with_name(file_name)
        if conf_path.exists():
            with _wrap_read_errors(str(conf_path)), conf_path.open("rb") as file:
                return attach_conf(run, parse_conf(file, str(conf_path)))
    return run


def parse_history(stream: IO[bytes], location: str, limits: ReadLimits = COMMAND_LIMITS) -> JobRun:
    """Return the job in `stream`, without its configuration. Errors name `location`."""
    with _wrap_read_errors(location):
        return parse_events(read_events(_decompress(stream, location)), limits)


def parse_conf(stream: IO[bytes], location: str) -> JobConf:
    """Return the allow-listed part of the job configuration in `stream`."""
    with _wrap_read_errors(location):
        xml = _decompress(stream, location).read(MAX_FILE_BYTES + 1)
        return extract_job_conf(parse_properties(xml, location))


def build_lost_file_error(location: str) -> HistoryError:
    """Return the error for a job whose path or id, `location`, was listed and then not found."""
    return HistoryError(
        f"{redact_file_names(location)} was listed, but reading it returned HTTP 404",
        "It may have been purged meanwhile",
    )


def _decompress(stream: IO[bytes], location: str) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if location.endswith(".gz") else stream


@contextmanager
def _wrap_read_errors(location: str) -> Iterator[None]:
    """Convert any error in reading `location` to a HistoryError that names it."""
    location = redact_file_names(location)
    try:
        yield
    except ConfigurationError as error:
        raise HistoryError(error.cause, error.hint) from None
    except EOFError:
        raise HistoryError(f"{location}: truncated: its compressed data ends early") from None
    except (CorruptHistoryError, zlib.error) as error:
        raise HistoryError(f"{location}: {error}") from None
    except OSError as error:
        raise HistoryError(f"{location}: {error.strerror or error}") from None
