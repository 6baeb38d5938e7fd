"""Changes one setting in a text, and reverts it, with every other character preserved.

An XML library would normalize the quotes, line endings and entities of the whole file.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple
from xml.sax.saxutils import escape

from simulator.hadoop.mapreduce import keys
from simulator.hadoop.redaction import redact_secrets

Texts = dict[str, str | None]  # by location; None for a missing file or an unset parameter

_NEW_FILE_TEXT = '<?xml version="1.0"?>\n<configuration>\n</configuration>\n'
_EMPTY_ROOT_END = "/>"
_EXPANDED_ROOT_END = "></configuration>"

_FLAGS = re.ASCII | re.DOTALL
_NON_MARKUP = re.compile(r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>", _FLAGS)
_PROPERTY = re.compile(r"<property\s*>.*?</property\s*>", _FLAGS)
_NAME = re.compile(r"<name\s*>\s*([^<\s]+)\s*</name", _FLAGS)
_VALUE = re.compile(r"<value\s*>\s*([^<\s](?:[^<]*[^<\s])?)\s*</value", _FLAGS)
_FINAL = re.compile(r"<final\s*>true<", _FLAGS)
_LAYOUT = re.compile(r"<property>(\s*)<name>[^<]*</name>(\s*)<value>.*>(\s*)</property>", _FLAGS)
# Definitions that _PROPERTY does not match: includes, and properties written as attributes.
_UNPARSED_DEFINITION = re.compile(r":include\b|<property\s+\w", _FLAGS)
_ROOT_END = re.compile(r"(</configuration\s*>|/>)[\s\0]*\Z", _FLAGS)


class EditKind(StrEnum):
    """The values are stored."""

    SET_TEXT = "whole"  # the text at the location is the value itself
    REPLACE_VALUE = "replace"
    APPEND_PROPERTY = "append"


class MissingParent(StrEnum):
    """What an edit must create before it can append a property. The values are stored."""

    NONE = ""
    FILE = "no file"
    TEXT = "no text"
    CLOSING_TAG = "empty root"


class EditStatus(Enum):
    APPLIED = auto()
    NOT_APPLIED = auto()
    CONFLICT = auto()  # someone else has changed the setting


class _PropertySpan(NamedTuple):
    start: int
    end: int
    value: slice | None


@dataclass(frozen=True)
class Edit:
    """A change to one key. It holds no other text, as a site file may hold passwords."""

    location: str
    key: str
    kind: EditKind
    before: str | None
    after: str
    property_count: int = 0  # of the key, before the edit
    missing_parent: MissingParent = MissingParent.NONE

    def get_status(self, text: str | None) -> EditStatus:
        """Return whether `text`, the current content of `location`, holds this edit."""
        if self.kind is EditKind.SET_TEXT:
            return self._compare_value(text)
        text = text or ""
        spans = _find_properties(text, self.key)
        if self.kind is EditKind.APPEND_PROPERTY:
            return self._get_append_status(text, spans)
        if not spans or not spans[-1].value:
            return EditStatus.CONFLICT
        status = self._compare_value(text[spans[-1].value])
        # Whoever repeats the new value in another property, or makes it final, intends to keep it.
        is_final = _FINAL.search(_mask_non_markup(text), spans[-1].start, spans[-1].end)
        if status is EditStatus.APPLIED and (is_final or len(spans) > self.property_count):
            return EditStatus.CONFLICT
        return status

    def apply_to(self, text: str | None) -> str | None:
        if self.kind is EditKind.SET_TEXT:
            return self.after
        if self.kind is EditKind.REPLACE_VALUE:
            return _replace_last_value(text or "", self.key, self.after)
        if text is None:
            text = _NEW_FILE_TEXT if self.missing_parent is MissingParent.FILE else ""
        if self.missing_parent is MissingParent.CLOSING_TAG:
            text = _replace_last_markup(text, _EMPTY_ROOT_END, _EXPANDED_ROOT_END)
        return _append_property(text, self.key, self.after)

    def revert_in(self, text: str | None) -> str | None:
        if self.kind is EditKind.SET_TEXT:
            return self.before
        if self.kind is EditKind.REPLACE_VALUE:
            return _replace_last_value(text or "", self.key, self.before or "")
        text = _remove_last_property(text or "", self.key)
        # What the edit created is removed only if no one has added to it.
        match self.missing_parent:
            case MissingParent.FILE if text == _NEW_FILE_TEXT:
                return None
            case MissingParent.TEXT if not text.strip():
                return None
            case MissingParent.CLOSING_TAG if re.search(
                rf"<configuration[^>]*{_EXPANDED_ROOT_END}", _mask_non_markup(text)
            ):
                return _replace_last_markup(text, _EXPANDED_ROOT_END, _EMPTY_ROOT_END)
        return text

    def _compare_value(self, value: str | None) -> EditStatus:
        if value == self.after:
            return EditStatus.APPLIED
        return EditStatus.NOT_APPLIED if value == self.before else EditStatus.CONFLICT

    def _get_append_status(self, text: str, spans: Sequence[_PropertySpan]) -> EditStatus:
        if len(spans) == self.property_count:
            return EditStatus.NOT_APPLIED
        if len(spans) == self.property_count + 1:
            compact_property = re.sub(r">\s+<", "><", text[spans[-1].start : spans[-1].end])
            if compact_property == _format_property(self.key, self.after, ("", "", "")):
                return EditStatus.APPLIED
        return EditStatus.CONFLICT


def plan_property_edits(
    location: str, text: str | None, settings: Mapping[str, str], has_root: bool = True
) -> list[Edit]:
    """Return the edits that give `settings` to `text`, a list of `<property>` elements.

    A value is replaced in place if its property certainly takes effect; else a last property is
    appended. `has_root` is False for a text without a `<configuration>` element.
    """
    edits = []
    for key, value in settings.items():
        # Hadoop skips an empty value, and would keep an earlier one.
        after = escape(value).encode("ascii", "xmlcharrefreplace").decode() or "&#32;"
        spans = _find_properties(text or "", key)
        before = _get_replaceable_value(text, spans[-1]) if text and spans else None
        if before == after:
            continue
        if before is None:
            missing_parent = _find_missing_parent(text, has_root)
            kind = EditKind.APPEND_PROPERTY
            edit = Edit(location, key, kind, None, after, len(spans), missing_parent)
        else:
            edit = Edit(location, key, EditKind.REPLACE_VALUE, before, after, len(spans))
        edits.append(edit)
        text = edit.apply_to(text)
    return edits


def apply_edits(texts: Texts, edits: Iterable[Edit]) -> Texts:
    new_texts = dict(texts)
    for edit in edits:
        new_texts[edit.location] = edit.apply_to(new_texts[edit.location])
    return new_texts


def revert_edits(texts: Texts, edits: Sequence[Edit]) -> Texts:
    new_texts = dict(texts)
    for edit in reversed(edits):
        new_texts[edit.location] = edit.revert_in(new_texts[edit.location])
    return new_texts


def _get_replaceable_value(text: str, span: _PropertySpan) -> str | None:
    """Return the value at `span`, unless it holds a comment or a secret, or may be overridden."""
    masked_text = _mask_non_markup(text)
    if not span.value or _UNPARSED_DEFINITION.search(masked_text, span.end):
        return None
    value = masked_text[span.value]
    return value if "\0" not in value and redact_secrets(value) == value else None


def _find_missing_parent(text: str | None, has_root: bool) -> MissingParent:
    if text is None:
        return MissingParent.FILE if has_root else MissingParent.TEXT
    root_end = _ROOT_END.search(_mask_non_markup(text))
    if has_root and root_end and root_end[1] == _EMPTY_ROOT_END:
        return MissingParent.CLOSING_TAG
    return MissingParent.NONE


def _mask_non_markup(text: str) -> str:
    """Return `text` with NULs in place of comments, CDATA and processing instructions."""
    return _NON_MARKUP.sub(lambda match: "\0" * len(match[0]), text)


def _find_properties(text: str, key: str) -> list[_PropertySpan]:
    """Return the properties that define `key`, under a deprecated name too."""
    masked_text = _mask_non_markup(text)
    spans = []
    for element in _PROPERTY.finditer(masked_text):
        name = _NAME.search(masked_text, *element.span())
        if name and keys.get_canonical_key(name[1]) == key:
            value = _VALUE.search(masked_text, *element.span())
            spans.append(_PropertySpan(*element.span(), slice(*value.span(1)) if value else None))
    return spans


def _replace_last_value(text: str, key: str, value: str) -> str:
    span = _find_properties(text, key)[-1].value
    return text[: span.start] + value + text[span.stop :] if span else text


def _replace_last_markup(text: str, old: str, new: str) -> str:
    index = _mask_non_markup(text).rindex(old)
    return text[:index] + new + text[index + len(old) :]


def _get_indent(text: str, index: int) -> str | None:
    """Return what precedes `index` on its line, or None if that is not all whitespace."""
    prefix = text[text.rfind("\n", 0, index) + 1 : index]
    return None if prefix.strip(" \t") else prefix


def _format_property(key: str, value: str, gaps: tuple[str, ...]) -> str:
    name = f"<name>{key}</name>"
    return f"<property>{gaps[0]}{name}{gaps[1]}<value>{value}</value>{gaps[2]}</property>"


def _append_property(text: str, key: str, value: str) -> str:
    """Return `text` with a last property, which is formatted like the one before it."""
    masked_text = _mask_non_markup(text)
    newline = "\r\n" if "\r\n" in text else "\n"
    gaps: tuple[str, ...] = (f"{newline}    ", f"{newline}    ", f"{newline}  ")
    indent = "  "
    for element in reversed(list(_PROPERTY.finditer(masked_text))):
        if layout := _LAYOUT.fullmatch(element[0]):
            indent = _get_indent(masked_text, element.start()) or ""
            gaps = layout.groups()
            break
    root_end = _ROOT_END.search(masked_text)
    index = root_end.start() if root_end and root_end[1] != _EMPTY_ROOT_END else len(text)
    addition = _format_property(key, value, gaps)
    closing_indent = _get_indent(masked_text, index)
    if closing_indent is not None:
        index -= len(closing_indent)
        addition = indent + addition + newline
    return text[:index] + addition + text[index:]


def _remove_last_property(text: str, key: str) -> str:
    start, end, _ = _find_properties(text, key)[-1]
    indent = _get_indent(text, start)
    newline = re.compile(r"\r?\n").match(text, end)
    if indent is not None and newline:
        start -= len(indent)
        end = newline.end()
    return text[:start] + text[end:]
