"""Removes secrets from text that is stored or shown.

Names and options are mostly needed verbatim, so `redact_secrets` masks what looks like a secret.
Diagnostics can quote any record of the job's input, so `summarize_diagnostics` masks everything
that it does not recognize as safe.
"""

from __future__ import annotations

import re
from functools import lru_cache

from simulator.hadoop import safe_diagnostics
from simulator.hadoop.failures import FailureCause, classify_failure

MASK = "<hidden>"
MAX_SUMMARY_LENGTH = 4000

_MAX_SCANNED_LENGTH = 2**16  # of diagnostics: half at the start, and half at the end
_MAX_LINE_LENGTH = 1000
_MAX_FRAME_COUNT = 8  # of each exception

_KEY_QUALIFIER = (
    "api|access|account|app|auth|client|encryption|license|master|private|session|shared"
    "|signing|ssh|storage|subscription"
)
# These three patterns match a name whose words are in lower case and separated by spaces.
_SECRET_NAME = re.compile(
    r"passw(?:or)?d|passphrase|passcode|pwd|secret|credential|authoriz"
    r"|(?:(?<!by)(?<!com)pass|token|cookie|\bpw|\bcred|\bjwt|\bsas)s?\b"
    rf"|(?:{_KEY_QUALIFIER}) ?key|(?:auth|\bsig|signature)$"
)
# In SQL and in prose, a key is rarely a secret.
_AMBIGUOUS_NAME = re.compile(r"key")
# `keyStoreType` and `password.file` describe a secret without holding it.
_METADATA_NAME = re.compile(
    r"(?:\b(?:algorithm|class|dir|enabled?|file|format|interval|length|location|path|provider"
    r"|size|timeout|type)|key ?store|key ?tab)$"
)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME_AND_SEPARATOR = re.compile(
    rf"(?<![\w.-])(?P<name>(?:(?:{_KEY_QUALIFIER}) (?=key))?[\w.-]+)"
    r"""(?P<separator>(?:\\?["'\]]){0,2}[^\S\r\n]{0,20}(?:=>|:=|[=:]|%3D)\s{0,20}"""
    r"""|</name>\s{0,20}<value>|>|["'], ?(?=["'])|[^\S\r\n]+(?:is +)?)""",
    re.IGNORECASE,
)
_VALUE = re.compile(
    r"""(?:(?:Basic|Bearer|Digest|Negotiate|Token) +)?(?:"(?:\\.|[^"\\])*"|'[^']*'|\S)+""",
    re.IGNORECASE,
)
_PASSWORD_WORD = re.compile(r"passw(?:or)?d|passphrase", re.IGNORECASE)
# The one group that matches is kept, and the rest of the match is the secret.
_SECRET_IN_CONTEXT = re.compile(
    r"(://)(?:[^/\s@]+|[^/\s@:]+:(?!\d+/)[^\s@]{1,200})(?=@)"
    r"|(:thin:|:oci:)[^/\s@]+/[^\s@]{1,200}(?=@)"
    r"|(?i:(\bBearer +|\bIDENTIFIED BY +))\S+"
    r"|(\b(?:Basic|Negotiate) +)(?=[A-Za-z]*[0-9+/=]|\w+[a-z][A-Z]\w*[a-z][A-Z])[\w+/=]{12,}"
    r"|((?<!\S)(?:-u|--user)[ =]?[^\s:/]{1,100}:)(?!//|hive2:)\S+"
    r"|(\b(?:mysql\w{0,10}|beeline|sshpass)\b[^\n]{0,200}? -p ?)\S+"
    r"|(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\s\S]+"
    r"|()(?<![\w-])(?:A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w.-]+|gh[opsu]_\w{20,}|xox[abp]-[\w-]+)"
)


def is_secret_name(name: str) -> bool:
    """Return whether the key, option or variable called `name` may hold a secret."""
    return _matches_name(_SECRET_NAME, name) or _matches_name(_AMBIGUOUS_NAME, name)


def redact_secrets(text: str) -> str:
    """Return `text` with MASK in place of passwords, tokens and the user part of URLs."""
    text = _SECRET_IN_CONTEXT.sub(lambda match: "".join(match.groups("")) + MASK, text)
    parts = []
    copied_until = 0
    for match in _NAME_AND_SEPARATOR.finditer(text):
        if match.start() < copied_until:
            continue
        value = _VALUE.match(text, match.end()) if _introduces_secret(match) else None
        if value and value[0].lower() not in ("true", "false"):
            parts += [text[copied_until : value.start()], MASK]
            copied_until = value.end()
    return "".join(parts) + text[copied_until:]


def summarize_diagnostics(text: str) -> str:
    """Return the parts of `text` that `safe_diagnostics` recognizes, with MASK for the rest.

    The summary has the same `classify_failure` as the text, and is its own summary.
    """
    if len(text) > _MAX_SCANNED_LENGTH:
        half = _MAX_SCANNED_LENGTH // 2
        text = f"{text[:half]}\n{text[-half:]}"
    # Masking and truncation can change how the neighboring text is read, so repeat until stable.
    for _ in range(10):
        summary = _summarize_lines(text)
        if summary == text:
            return summary
        text = summary
    return MASK


def get_headline(diagnostics: str) -> str:
    """Return the first line of the summary of `diagnostics`, and the line of its root cause.

    Hadoop wraps most errors, so the first line alone is often `Error in configuring object`.
    """
    first_line, *other_lines = summarize_diagnostics(diagnostics).split("\n")
    causes = [line for line in other_lines if line.startswith(("Caused by", "Error: "))]
    return f"{first_line.removesuffix('.')}. {causes[-1]}" if causes else first_line


def _matches_name(pattern: re.Pattern[str], name: str) -> bool:
    words = " ".join(_NAME_WORD.findall(name)).lower()
    return bool(pattern.search(words)) and not _METADATA_NAME.search(words)


def _introduces_secret(match: re.Match[str]) -> bool:
    """Return whether the value after this match of _NAME_AND_SEPARATOR is a secret."""
    name, separator = match["name"], match["separator"]
    if separator.strip() in ("", "is"):
        if name.startswith("--"):
            return is_secret_name(name)
        if name.startswith("-"):
            return _matches_name(_SECRET_NAME, name)
        # In prose, `password reset` is no secret, but `password 'x'` and `password is x` are.
        is_quoted = match.string.startswith(("'", '"'), match.end())
        return bool(_PASSWORD_WORD.fullmatch(name)) and (is_quoted or "is" in separator)
    if separator == "=" or (separator[0] in "\"'" and ":" in separator):
        return is_secret_name(name)
    return _matches_name(_SECRET_NAME, name)


@lru_cache(maxsize=256)
def _summarize_lines(text: str) -> str:
    lines: list[str] = []
    frame_count = 0
    for line in text.splitlines():
        line = line.strip()
        if frame := re.match(safe_diagnostics.STACK_FRAME, line):
            frame_count += 1
            if frame_count <= _MAX_FRAME_COUNT:
                lines.append(f"\t{frame[0]}")
        elif (masked := _mask_unrecognized(line)) not in ("", *lines[-1:]):
            frame_count = 0
            lines.append(masked)
    if not lines and text.strip():
        return MASK
    return "\n".join(_select_lines(lines))


def _mask_unrecognized(line: str) -> str:
    """Return `line` with MASK for all but its safe prefix and known phrases; "" if it has none."""
    line = redact_secrets(line)
    parts: list[str] = []
    position = 0
    while position < len(line):
        safe = re.compile(safe_diagnostics.SAFE_TEXT).match(line, position)
        if safe:
            parts.append(safe[0].strip())
            position = safe.end()
        if position < len(line):
            parts.append(MASK)
            phrase = re.compile(safe_diagnostics.KNOWN_PHRASE).search(line, position + 1)
            position = phrase.start() if phrase else len(line)
    masked = " ".join(parts)[:_MAX_LINE_LENGTH]
    return masked if re.search("[A-Za-z]", masked.replace(MASK, "")) else ""


def _select_lines(lines: list[str]) -> list[str]:
    """Return the lines that fit MAX_SUMMARY_LENGTH, preferring the first, last and causes."""

    def get_priority(index: int) -> int:
        if index in (0, len(lines) - 1):
            return 0
        return 1 if classify_failure(lines[index]) != FailureCause.UNKNOWN else 2

    if sum(len(line) + 1 for line in lines) <= MAX_SUMMARY_LENGTH:
        return lines
    selected = []
    length = 0
    for index in sorted(range(len(lines)), key=get_priority):
        length += len(lines[index]) + 1
        if length > MAX_SUMMARY_LENGTH:
            break
        selected.append(index)
    return [lines[index] for index in sorted(selected)]
