"""Finds a topology by its path or its topohub name, and detects its format from its content."""

import difflib
import importlib.resources
import os
from pathlib import Path

from connectors.topology.graph import Topology
from connectors.topology.graphml import parse_graphml
from connectors.topology.link_table import parse_link_table
from connectors.topology.node_link import parse_node_link
from simulator.errors import ConfigurationError
from simulator.units import MB

_MAX_FILE_BYTES = 16 * MB
_BOM_AND_WHITESPACE_BYTES = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"
_PARSERS_BY_FIRST_BYTE = {b"<": parse_graphml, b"{": parse_node_link, b"[": parse_node_link}


def read_topology(
    source: str, directed: bool | None = None, cost_name: str | None = None
) -> Topology:
    """Return the topology at the path or topohub name `source`.

    `directed` overrides the file, and `cost_name` selects the attribute that holds the cost.
    """
    try:
        path = Path(source) if os.path.exists(source) else _find_in_topohub(source)
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ConfigurationError(f"too large: the limit is {_MAX_FILE_BYTES // MB} MB")
        first_byte = content.lstrip(_BOM_AND_WHITESPACE_BYTES)[:1]
        parse_content = _PARSERS_BY_FIRST_BYTE.get(first_byte, parse_link_table)
        return parse_content(content, directed, cost_name)
    except OSError as error:
        raise ConfigurationError(f"cannot read {source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"{source}: not UTF-8 text", "Save it as UTF-8") from None
    except ConfigurationError as error:
        raise ConfigurationError(f"{source}: {error.cause}", error.hint) from None
    except ValueError as error:  # such as an integer with too many digits
        raise ConfigurationError(f"{source}: {error}") from None


def list_topohub_files() -> dict[str, Path]:
    """Return the path of each topohub topology, by name."""
    directory = Path(str(importlib.resources.files("topohub"))) / "data"
    paths = sorted(directory.rglob("*.json"))
    return {path.relative_to(directory).as_posix().removesuffix(".json"): path for path in paths}


def _find_in_topohub(name: str) -> Path:
    """Return the path of `name`, which ignores case and may omit the collection: `savvis`."""
    paths = list_topohub_files()
    matches = [key for key in paths if f"/{key.lower()}".endswith(f"/{name.lower()}")]
    if len(matches) == 1:
        return paths[matches[0]]
    if matches:
        raise ConfigurationError(
            "topohub has several topologies of that name",
            f"Give the full name, such as {matches[0]} or {matches[1]}",
        )
    similar_names = difflib.get_close_matches(name, paths, n=1)
    example = similar_names[0] if similar_names else "sndlib/germany50"
    raise ConfigurationError(
        "no such file or topohub name", f"Give a path, or a name such as {example}"
    )
