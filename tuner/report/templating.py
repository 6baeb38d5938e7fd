"""Renders the Jinja templates, and redacts every text that they show."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from simulator.hadoop.redaction import MASK, redact_secrets
from tuner.report import units
from tuner.report.colors import COLORS, get_css_color
from tuner.terminal.formatting import format_flags, format_size, sanitize_text


def render_template(template_name: str, **values: object) -> str:
    template = _get_environment().get_template(template_name)
    return template.render(values, now_ms=time.time() * 1000)


def shorten_name(name: str, max_length: int = 90) -> str:
    """Return `name` redacted, and truncated in the middle: a Hive job's stage is at the end."""
    name = sanitize_text(redact_secrets(name)) or "(no name)"
    if len(name) <= max_length:
        return name
    suffix_length = max_length * 2 // 5
    return f"{name[: max_length - suffix_length - 1]}…{name[-suffix_length:]}"


def _sanitize_value(value: object) -> object:
    """Redact and sanitize a text on its way into a page: any name may quote a password."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    lines = redact_secrets(value).splitlines()
    return "\n".join(line if line.isprintable() else sanitize_text(line) for line in lines)


def _redact_values(settings: Mapping[str, str]) -> dict[str, str]:
    return {key: redact_secrets(value) for key, value in settings.items()}


def _format_timestamp(epoch_ms: float) -> str:
    return f"{datetime.fromtimestamp(epoch_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_sanitize_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": units.format_duration,
        "memory": units.format_memory,
        "number": "{:,}".format,
        "size": format_size,
        "timestamp": _format_timestamp,
        "css_color": get_css_color,
        "shorten": shorten_name,
        "redact": redact_secrets,
        # Settings are redacted before they are quoted, as a mask would swallow the closing quote.
        # `escape` then exempts them from a second redaction.
        "flags": lambda settings: escape(format_flags(_redact_values(settings))),
        "redact_settings": lambda settings: {
            key: escape(value) for key, value in _redact_values(settings).items()
        },
        "has_secret": lambda settings: any(
            MASK in value for value in _redact_values(settings).values()
        ),
    }
    environment.globals |= {
        "format_duration": units.format_duration,
        "format_memory": units.format_memory,
        "format_change": units.format_change,
        "colors": COLORS,
        "version": version("mrtune"),
    }
    return environment
