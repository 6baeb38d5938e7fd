"""Loads a YAML file that an operator wrote, and validates it against a pydantic model."""

import difflib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ValidationError
from pydantic_core import ErrorDetails

from simulator.errors import ConfigurationError
from simulator.units import MB

_MAX_FILE_BYTES = MB
_MAX_NODE_COUNT = 100_000  # with aliases expanded
# Text copied from a web page or a chat has these in place of spaces.
_NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"takes a number; not {str(value).lower()}")
    return value


# These accept a quoted number. Unlike int and float, they do not read `yes` as 1.
Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Number = Annotated[float, BeforeValidator(_reject_boolean)]


class _Loader(yaml.SafeLoader):
    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        """Keep `010` and `22:00` as text. YAML 1.1 reads them as octal and as base 60."""
        if re.fullmatch(r"0\d+|.*:.*", node.value):
            return node.value
        return super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def load_yaml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    """Return the file at `path` as a `model`. The ConfigurationError lists every invalid line."""
    text = _read_text(path)
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        _check_nodes(root)
        document = loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:
        raise ConfigurationError(_describe_syntax_error(path, error)) from None
    except yaml.reader.ReaderError as error:
        line_number = text.count("\n", 0, error.position) + 1
        raise ConfigurationError(
            f"{path}, line {line_number}: not valid YAML: control character U+{error.character:04X}"
        ) from None
    except RecursionError:
        raise ConfigurationError(f"{path}: not valid YAML: nested too deeply") from None
    except (ValueError, LookupError, AttributeError) as error:  # such as the date 2024-13-01
        raise ConfigurationError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(document, dict | None):
        raise ConfigurationError(f"{path} must hold lines of `key: value`")
    try:
        return model.model_validate(document or {})
    except ValidationError as error:
        lines = [_describe_invalid_value(details, root, model) for details in error.errors()]
        raise ConfigurationError("\n  ".join([f"{path} is invalid:", *lines])) from None


def normalize_key(key: object) -> str:
    """Return `key` in lower case, with `_` for dashes and spaces."""
    return re.sub(r"[-\s]+", "_", str(key).strip().lower())


def suggest_key(key: str, known_keys: Iterable[str]) -> str:
    """Return `. Did you mean KEY?` for the known key most similar to `key`, or ""."""
    matches = difflib.get_close_matches(key, known_keys, 1)
    return f". Did you mean {matches[0]}?" if matches else ""


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise ConfigurationError(f"{path} is over 1 MB: not a configuration file")
    try:
        return _NO_BREAK_SPACE.sub(" ", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise ConfigurationError(
            f"{path}, line {line_number}: not valid {error.encoding.upper()}",
            "Save the file as UTF-8",
        ) from None


def _check_nodes(root: yaml.Node | None) -> None:
    """Reject duplicate keys, of which PyYAML silently keeps the last, and runaway aliases."""
    pending = [root]
    node_count = 1
    while pending:
        node = pending.pop()
        if not isinstance(node, yaml.CollectionNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_unique_keys(node)
            children = [child for pair in node.value for child in pair]
        node_count += len(children)
        if node_count > _MAX_NODE_COUNT:
            problem = f"over {_MAX_NODE_COUNT:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        pending += children


def _check_unique_keys(mapping: yaml.MappingNode) -> None:
    seen_keys = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen_keys:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen_keys.add(key.value)


def _describe_syntax_error(path: Path, error: yaml.MarkedYAMLError) -> str:
    line_number = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"{path}, line {line_number}: not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} on line {error.context_mark.line + 1})"
    return message


def _describe_invalid_value(
    details: ErrorDetails, root: yaml.Node | None, model: type[BaseModel]
) -> str:
    """Return `line N: key: problem`, without the parts that the error lacks."""
    location = details["loc"]
    keys = [part for part in location if isinstance(part, str)]
    if details["type"] == "extra_forbidden":
        known_keys = list(_find_nested_model(model, keys[:-1]).model_fields)
        hint = suggest_key(keys[-1], known_keys) or f". The keys are {', '.join(known_keys)}"
        problem = f"no such key{hint}"
    elif details["type"] == "value_error":
        problem = str(details["ctx"]["error"])
    elif details["type"] == "model_type":
        problem = "takes lines of `key: value`"
    else:
        problem = details["msg"]
    line_number = _find_line_number(root, location)
    parts = [f"line {line_number}" if line_number else "", ".".join(keys), problem]
    return ": ".join(filter(None, parts))


def _find_nested_model(model: type[BaseModel], keys: list[str]) -> type[BaseModel]:
    for key in keys:
        annotation = model.model_fields[key].annotation
        model = next(
            candidate
            for candidate in (annotation, *get_args(annotation))
            if isinstance(candidate, type) and issubclass(candidate, BaseModel)
        )
    return model


def _find_line_number(root: yaml.Node | None, location: tuple[int | str, ...]) -> int | None:
    """Return the line of the deepest node on the path `location`.

    A model may respell keys, strip their unit suffix and add levels, so the match is approximate.
    """
    line_number = None
    node = mapping = root
    for part in location:
        if isinstance(node, yaml.MappingNode):
            mapping = node
        if isinstance(part, int):
            if isinstance(node, yaml.SequenceNode) and part < len(node.value):
                node = node.value[part]
                line_number = node.start_mark.line + 1
        elif isinstance(mapping, yaml.MappingNode):
            pattern = f"{re.escape(normalize_key(part))}(_mb|_mb_s)?"
            for key, value in mapping.value:
                if re.fullmatch(pattern, normalize_key(key.value)):
                    node = value
                    line_number = key.start_mark.line + 1
    return line_number
