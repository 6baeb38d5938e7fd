"""A real Python 3.9, the oldest that `mrtune-run` supports on an edge node.

`python -m tests.support.python39` installs one in the cache directory if there is none.
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.directories import CACHE_DIRECTORY

_PREFIX = CACHE_DIRECTORY / "python-3.9"
_PYENV_ROOT = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
_NOT_FOUND = (
    "The tests of mrtune-run need Python 3.9, and there is none on PATH, in pyenv or in "
    f"{_PREFIX}. Install python3.9 (`pyenv install 3.9`), or install micromamba, conda or uv "
    "and run `make test`, which then downloads it."
)


@cache
def find_python39() -> Path:
    """Return the resolved path of a Python 3.9 executable, or raise AssertionError."""
    candidates = [
        shutil.which("python3.9"),
        *_PYENV_ROOT.glob("versions/3.9*/bin/python3.9"),
        _PREFIX / "bin/python3.9",
        *_PREFIX.glob("cpython-3.9*/bin/python3.9"),
    ]
    for candidate in candidates:
        if not candidate or not Path(candidate).exists():
            continue
        # A pyenv shim is on PATH even when it cannot run, and it depends on the environment.
        probe = subprocess.run(
            [candidate, "-I", "-c", "import sys; print(sys.executable)"],
            capture_output=True,
            text=True,
        )
        if probe.returncode == 0:
            return Path(probe.stdout.strip()).resolve()
    raise AssertionError(_NOT_FOUND)


def install_python39() -> None:
    """Download Python 3.9 into the cache directory with conda or uv, whichever is on PATH."""
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    uv = shutil.which("uv")
    if conda:
        command = [conda, "create", "--yes", "--quiet", "--prefix", _PREFIX]
        command += ["--override-channels", "--channel", "conda-forge", "python=3.9"]
    elif uv:
        command = [uv, "python", "install", "--no-bin", "--install-dir", _PREFIX, "3.9"]
    else:
        sys.exit(_NOT_FOUND)
    print(f"Installing Python 3.9 in {_PREFIX}", flush=True)
    if subprocess.run(command).returncode != 0:
        sys.exit(_NOT_FOUND)


if __name__ == "__main__":
    try:
        find_python39()
    except AssertionError:
        install_python39()
