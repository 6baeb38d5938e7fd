"""Saves a page to a file."""

import os
import stat
from pathlib import Path

from connectors.local.files import write_atomically
from simulator.errors import ConfigurationError, UsageError

_PAGE_PREFIX = b"<!doctype html>"


def check_replaceable(path: Path) -> None:
    """Raise UsageError if `path` holds something other than a page, as in `--output job.jhist`."""
    if os.path.isdir(path):
        raise UsageError(
            f"--output {path} is a directory", f"Name a file, such as {path / 'report.html'}"
        )
    if os.path.isfile(path) and path.suffix.lower() not in (".html", ".htm"):
        try:
            with path.open("rb") as file:
                prefix = file.read(len(_PAGE_PREFIX))
        except OSError as error:
            raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
        if prefix not in (b"", _PAGE_PREFIX):
            raise UsageError(
                f"--output {path} exists and is not an HTML file, so it was not overwritten",
                "Name another file",
            )


def save_page(path: Path, html: str, public: bool = False) -> None:
    """Replace the file that `path` resolves to atomically, or write to a pipe or a device.

    A `public` page is world-readable, regardless of the umask. Any other keeps its permissions.
    """
    real_path = Path(os.path.realpath(path))
    try:
        if path.exists() and not path.is_file():
            path.write_text(html, "utf-8")
            return
        if not real_path.parent.exists():
            real_path.parent.mkdir(parents=True, exist_ok=True)
            if public:
                real_path.parent.chmod(0o755)
        mode = None
        if public:
            mode = 0o644
        elif real_path.exists():
            mode = stat.S_IMODE(real_path.stat().st_mode)
        write_atomically(real_path, html.encode(), mode)
    except OSError as error:
        raise ConfigurationError(f"cannot write the report {path}: {error.strerror}") from None
