"""The files that `mrtune deploy-files` writes, including `mrtune run` as a single file."""

import ast
import importlib.util
import io
import sys
import zipfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from connectors.local.files import write_atomically
from simulator.errors import ConfigurationError

_UNIT_FILE = "mrtune.service"
_CONFIG_FILE = "mrtune.yaml"
_DEFAULT_EXECUTABLE = b"/opt/mrtune/bin/mrtune"
_SOURCE_ROOT = Path(__file__).parents[2]
_PROJECT_PACKAGES = ("connectors", "simulator", "tuner")
_WRAPPER_MODULE = "tuner.wrapper.main"
_MAIN_SOURCE = f"""\
import sys
from {_WRAPPER_MODULE} import main

arguments = sys.argv[1:]
main(arguments[1:] if arguments[:1] == ["run"] else arguments)
"""


def write_files(directory: Path) -> list[Path]:
    """Write the unit, configuration, installer and `mrtune-run`, and return their paths.

    A configuration file that is already in `directory` is kept, because it may have been edited.
    """
    contents = {
        name: resources.read_binary("deploy", name)
        for name in (_UNIT_FILE, _CONFIG_FILE, "install.sh")
    }
    executable = Path(sys.executable).with_name("mrtune")
    if executable.exists():
        contents[_UNIT_FILE] = contents[_UNIT_FILE].replace(_DEFAULT_EXECUTABLE, bytes(executable))
    contents["mrtune-run"] = build_single_file()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            if name == _CONFIG_FILE and (directory / name).exists():
                continue
            mode = 0o755 if content.startswith(b"#!") else 0o644
            # Jobs may be starting from the mrtune-run that this replaces.
            write_atomically(directory / name, content, mode)
    except OSError as error:
        raise ConfigurationError(
            f"cannot write to {directory}: {error.strerror}",
            "Give a writable directory on a disk with free space.",
        ) from None
    return [directory / name for name in contents]


def build_single_file() -> bytes:
    """Return an executable zip archive of `mrtune run`, as source for Python 3.9 and newer."""
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(buffer, "a") as archive:
        # A bare ZipInfo has a constant date, so that equal sources give equal archives.
        archive.writestr(zipfile.ZipInfo("__main__.py"), _MAIN_SOURCE)
        for path in find_wrapper_sources():
            archive.writestr(zipfile.ZipInfo(str(path)), (_SOURCE_ROOT / path).read_bytes())
    return buffer.getvalue()


def find_wrapper_sources() -> list[Path]:
    """Return the relative paths of the project modules that `mrtune run` can import."""
    sources: set[Path] = set()
    pending_modules = [_WRAPPER_MODULE]
    while pending_modules:
        module = pending_modules.pop()
        path = _find_source(module)
        if path is None or path in sources:
            continue
        sources.add(path)
        pending_modules.append(module.rpartition(".")[0])
        syntax_tree = ast.parse((_SOURCE_ROOT / path).read_bytes())
        pending_modules.extend(_list_imports(syntax_tree, package=".".join(path.parent.parts)))
    return sorted(sources)


def _find_source(module: str) -> Path | None:
    """Return the relative path of `module`, or None if no project module has that name."""
    if module.partition(".")[0] not in _PROJECT_PACKAGES:
        return None
    stem = Path(*module.split("."))
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if (_SOURCE_ROOT / path).is_file():
            return path
    return None


def _list_imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the names that `node` can import at run time, in function bodies too."""
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            for statement in node.orelse:
                yield from _list_imports(statement, package)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _list_imports(child, package)
