"""Restores what released versions stored. tests/released/README.md describes the files."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

from tests.support.directories import REPOSITORY_ROOT

RELEASED_DIRECTORY = REPOSITORY_ROOT / "tests/released"
FIXTURES = RELEASED_DIRECTORY / "0.4.0"


def read_fixture(name):
    """Return the bytes of a 0.4.0 fixture, decompressed if it is gzipped."""
    content = (FIXTURES / name).read_bytes()
    return gzip.decompress(content) if name.endswith(".gz") else content


def read_json_fixture(name):
    return json.loads(read_fixture(name))


def restore_database(path, dump):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(dump)
        path.write_bytes(connection.serialize())


def restore_state(state_directory, published_directory, recorded_path=None):
    """Restore both databases, the settings files and the published files.

    The database names `recorded_path` as its published directory, by default the real one.
    """
    state_directory.mkdir(parents=True, exist_ok=True)
    for name in ("service", "runs"):
        dump = read_fixture(f"home/{name}.sql.gz").decode()
        dump = dump.replace("/var/lib/mrtune-published", str(recorded_path or published_directory))
        restore_database(state_directory / f"{name}.sqlite", dump)
    shutil.copytree(FIXTURES / "home/settings", state_directory / "settings")
    shutil.copytree(FIXTURES / "published", published_directory, dirs_exist_ok=True)
    for path in (published_directory, *published_directory.iterdir()):
        path.chmod(0o755 if path.is_dir() else 0o644)
