"""Reads and edits the tuned flags in a HotSpot JVM's options, and keeps all other text."""

from __future__ import annotations

import re
from typing import Any

from simulator.hadoop.enums import StrEnum


class JvmFlag(StrEnum):
    """A tuned flag among a JVM's options."""

    NONE = ""
    HEAP = "heap"  # in MB
    COLLECTOR = "collector"  # serial, parallel, g1 or other
    C1_ONLY = "quick_jit"  # a boolean


_SHELL_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^ \t\r\n])+""")
_SIZE = r"(0[xX][0-9a-fA-F]{1,15}|\d{1,18})([kKmMgGtT]?)"
# From a web page or a word processor: no hyphen, a dash in its place, or a no-break space.
_MISTYPED_OPTION = re.compile(r"X(?:m[nsx]\d|X:)|[\u2010-\u2015\u2212]|(?!-D)[^\"']*\xa0")

_MAX_HEAP = re.compile(rf"(?:-X?mx|-XX:MaxHeapSize=){_SIZE}")
# The JVM does not start if the last value of any of these exceeds its maximum heap.
_HEAP_LOWER_BOUNDS = (
    re.compile(rf"(?:-X?ms|-XX:InitialHeapSize=){_SIZE}"),
    re.compile(rf"(?:-X?ms|-XX:MinHeapSize=){_SIZE}"),
    re.compile(rf"-XX:SoftMaxHeapSize={_SIZE}"),
)
_YOUNG_GENERATION = re.compile(rf"(?:-Xmn|-XX:NewSize=){_SIZE}")

# Other flags also match Use*GC, such as UseMaximumCompactionOnSystemGC, and select no collector.
_COLLECTOR_SWITCH = re.compile(
    r"-XX:([+-])Use(Serial|Parallel|ParallelOld|ParNew|ConcMarkSweep|G1|Z|Shenandoah|Epsilon)GC"
)
_IMPLIED_COLLECTORS = {
    "-XX:+AggressiveHeap": "Parallel",
    "-Xincgc": "ConcMarkSweep",
    "-Xconcgc": "ConcMarkSweep",
}
# Each of these selects one generation's half of another collector.
_PARTNER_COLLECTORS = {"ParallelOld": "Parallel", "ParNew": "ConcMarkSweep"}
_HOTSPOT_COLLECTORS = {"serial": "Serial", "parallel": "Parallel", "g1": "G1"}
_COLLECTOR_CHOICES = {name: choice for choice, name in _HOTSPOT_COLLECTORS.items()}

_STOP_LEVEL = re.compile(r"-XX:TieredStopAtLevel=(\d)")
_COMPILER_MODE = re.compile(r"-XX:-TieredCompilation|-XX:CompilationMode=.*|-Xint|-Xcomp")

# The words that write_flag replaces.
_REPLACED_WORDS: dict[str, re.Pattern[str]] = {
    JvmFlag.HEAP: _MAX_HEAP,
    JvmFlag.COLLECTOR: _COLLECTOR_SWITCH,
    JvmFlag.C1_ONLY: _STOP_LEVEL,
}

_OPAQUE_PREFIX = re.compile(
    r"[$`@%{]|-XX:(Flags|VMOptionsFile)="  # a variable or a file of options
    r"|-XX:(Max)?New(Size|Ratio)=|-Xmn|-Xgc|-XX:\+AggressiveHeap"  # tuned generations
    r"|-XX:-Use(Serial|Parallel|G1)GC"  # a collector that is ruled out
)


def read_flag(options: str, flag: str) -> Any:
    """Return the value that the JVM would use for `flag`, or None if `options` leave it open."""
    if flag == JvmFlag.HEAP:
        return _read_last_size_mb(options, _MAX_HEAP)
    if flag == JvmFlag.COLLECTOR:
        collectors = _find_selected_collectors(options)
        return _COLLECTOR_CHOICES.get(collectors[-1], "other") if collectors else None
    if stop_levels := _find_matches(options, _STOP_LEVEL):
        return stop_levels[-1][1] == "1"
    return False if _find_matches(options, _COMPILER_MODE) else None


def write_flag(options: str, flag: str, value: Any) -> str:
    """Return `options` with `flag` set to `value` at the end, and no earlier word for it."""

    def drop_replaced_word(match: re.Match[str]) -> str:
        return "" if _REPLACED_WORDS[flag].fullmatch(match[1].strip("\"'")) else match[0]

    other_options = re.sub(rf"[ \t\r\n]*({_SHELL_WORD.pattern})", drop_replaced_word, options)
    return f"{other_options} {_format_flag(flag, value)}".strip()


def get_min_heap_mb(options: str) -> int:
    """Return the smallest maximum heap that holds the initial heap and the young generation."""
    young_generation_mb = _read_last_size_mb(options, _YOUNG_GENERATION) or 0
    return max(_get_required_heap_mb(options), young_generation_mb)


def get_rejection_reason(options: str) -> str | None:
    """Return why the heap or collector flags in `options` would stop a JVM, or None."""
    for word in _SHELL_WORD.findall(options):
        if _MISTYPED_OPTION.match(word):
            return f"Java cannot read {word[:30]!a}: write each option with a plain - and a space"
        if word.startswith(("-Xmx", "-Xms")) and not re.fullmatch(rf"-Xm.{_SIZE}|.*[$].*", word):
            return (
                f"Java cannot read {word[:20]}: write a whole number with k, m or g, as in -Xmx2g"
            )
    heap_mb = read_flag(options, JvmFlag.HEAP)
    if heap_mb is not None and heap_mb < 2:
        return "a heap without a unit is in bytes: write it as in -Xmx2048m"
    if heap_mb is not None and heap_mb < _get_required_heap_mb(options):
        return f"the initial heap is larger than the maximum heap of {heap_mb} MB"
    if len(_find_selected_collectors(options)) > 1:
        return "two collectors are selected"
    return None


def is_opaque(options: str) -> bool:
    """Return whether `options` may depend on the heap size or the collector in unseen ways."""
    return any(_OPAQUE_PREFIX.match(word) for word in _split_words(options))


def _split_words(options: str) -> list[str]:
    return [word.strip("\"'") for word in _SHELL_WORD.findall(options)]


def _find_matches(options: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    return [match for match in map(pattern.fullmatch, _split_words(options)) if match]


def _read_last_size_mb(options: str, pattern: re.Pattern[str]) -> int | None:
    matches = _find_matches(options, pattern)
    if not matches:
        return None
    digits, unit = matches[-1].group(1, 2)
    number = int(digits, 16 if digits.lower().startswith("0x") else 10)
    unit_bytes = 1 << 10 * " kmgt".index(unit.lower() or " ")
    return number * unit_bytes // 2**20


def _get_required_heap_mb(options: str) -> int:
    return max(_read_last_size_mb(options, bound) or 0 for bound in _HEAP_LOWER_BOUNDS)


def _find_selected_collectors(options: str) -> list[str]:
    """Return HotSpot's names of the collectors that `options` leave switched on."""
    enabled: dict[str, bool] = {}
    for word in _split_words(options):
        if switch := _COLLECTOR_SWITCH.fullmatch(word):
            enabled[switch[2]] = switch[1] == "+"
        elif word in _IMPLIED_COLLECTORS:
            enabled[_IMPLIED_COLLECTORS[word]] = True
    selected = [_PARTNER_COLLECTORS.get(name, name) for name, is_on in enabled.items() if is_on]
    return list(dict.fromkeys(selected))


def _format_flag(flag: str, value: Any) -> str:
    if flag == JvmFlag.HEAP:
        return f"-Xmx{value}m"
    if flag == JvmFlag.COLLECTOR:
        return f"-XX:+Use{_HOTSPOT_COLLECTORS[value]}GC" if value in _HOTSPOT_COLLECTORS else ""
    return "-XX:TieredStopAtLevel=1" if value else ""
