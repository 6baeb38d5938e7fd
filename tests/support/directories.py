"""Directories that tests share."""

import os
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
# Downloads that outlast a test run. The Makefile and scripts/ use the same directory.
CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mrtune"
