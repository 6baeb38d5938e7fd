"""Formats times and memory in the unit that suits their size."""


def select_time_unit(seconds: float) -> tuple[str, int]:
    """Return the symbol of the unit for `seconds`, and its length in seconds."""
    if abs(seconds) < 300:
        return "s", 1
    if abs(seconds) < 3 * 3600:
        return "min", 60
    return "h", 3600


def format_duration(seconds: float, reference_s: float = 0) -> str:
    """Format `seconds` in the unit of `reference_s`, unless it is less than one such unit."""
    symbol, unit_s = select_time_unit(max(abs(seconds), reference_s))
    if abs(seconds) < unit_s:
        symbol, unit_s = select_time_unit(seconds)
    return f"{round(seconds, 3) / unit_s:z,.1f}\N{NO-BREAK SPACE}{symbol}"


def format_memory(gb_s: float, reference_gb_s: float = 0) -> str:
    """Format `gb_s` in the unit of `reference_gb_s`, unless it is less than one such unit."""
    if max(abs(gb_s), reference_gb_s) >= 100_000 and abs(gb_s) >= 3600:
        return f"{round(gb_s / 3600):,}\N{NO-BREAK SPACE}GB-h"
    return f"{round(gb_s):,}\N{NO-BREAK SPACE}GB-s"


def format_change(before: float, after: float) -> str:
    """Return the relative change as a signed percentage, or "" if `before` is zero."""
    return f"{after / before - 1:+z.0%}".replace("-", "\N{MINUS SIGN}") if before else ""
