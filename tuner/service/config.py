"""Loads and validates the daemon's configuration file."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from connectors.config.reader import SiteConf, load_site_conf
from connectors.config.yaml_file import Integer, Number, load_yaml, suggest_key
from connectors.http.credentials import Credentials, get_credentials
from simulator.errors import ClusterError, ConfigurationError, UsageError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.permissions import PERMISSIONS
from tuner.wrapper.settings_file import get_default_directory

PEAK_DAYS = 35  # the window for peak memory, which always includes the end of a month
SHRINK = "shrink"

_NUMERIC_PARAMETERS = {
    parameter.key: parameter
    for parameter in PARAMETERS.values()
    if type(parameter.default) in (int, float) and not parameter.flag
}
_TIME_RANGE = re.compile(r"(\d\d?)(?::([0-5]\d))? *[-\u2013] *(\d\d?)(?::([0-5]\d))?")
_MINUTES_PER_DAY = 24 * 60

Ranges = dict[str, tuple[float, float]]


def _parse_list(value: Any) -> Any:
    """Accept `a, b` as a list, and an integer as a name."""
    if isinstance(value, list):
        return [str(item) if type(item) is int else item for item in value]
    if type(value) in (str, int):
        return [item.strip() for item in str(value).split(",") if item.strip()]
    return value


def _parse_permission(name: str) -> str:
    if name.lower() not in (*PERMISSIONS, SHRINK):
        raise ValueError(f"takes {', '.join(PERMISSIONS)}, {SHRINK}; not {name!r}")
    return name.lower()


def _parse_time_range(text: Any) -> tuple[int, int]:
    """Return the first minute of the day and the duration in minutes."""
    if match := _TIME_RANGE.fullmatch(str(text).strip()):
        start_hour, start_minute, end_hour, end_minute = map(int, match.groups("0"))
        start = 60 * start_hour + start_minute
        end = 60 * end_hour + end_minute
        if start != end and max(start, end) <= _MINUTES_PER_DAY:
            return start, (end - start) % _MINUTES_PER_DAY or _MINUTES_PER_DAY
    raise ValueError(f"takes time ranges such as 08:00-18:00; not {text!r}")


def _parse_ranges(ranges_by_key: Ranges) -> Ranges:
    """Return the ranges by parameter name instead of by Hadoop key."""
    ranges_by_name = {}
    for key, (minimum, maximum) in ranges_by_key.items():
        parameter = _NUMERIC_PARAMETERS.get(keys.get_canonical_key(key))
        if not parameter:
            suggestion = suggest_key(key, _NUMERIC_PARAMETERS)
            raise ValueError(f"{key} is not a numeric key of docs/settings.md{suggestion}")
        if not parameter.min_value <= minimum <= maximum <= parameter.max_value:
            raise ValueError(
                f"{key} takes [min, max] within {parameter.min_value} to {parameter.max_value}"
            )
        ranges_by_name[parameter.name] = (minimum, maximum)
    return ranges_by_name


def _parse_listen_address(value: Any) -> str:
    if value is False or value == "off":  # YAML reads an unquoted `off` as false
        return "off"
    match = re.fullmatch(r"([\w.-]+|\[[\da-f:]+\]):(\d{1,5})", str(value))
    if not match or int(match[2]) >= 2**16:
        raise ValueError(f"takes HOST:PORT or off; not {value!r}")
    return match[0]


def _parse_absolute_path(path: Path) -> Path:
    expanded = Path(os.path.expanduser(path))
    if not expanded.is_absolute():
        raise ValueError(f"takes an absolute path; not {str(path)!r}")
    return expanded


_COMMA_SEPARATED = BeforeValidator(_parse_list)
_AbsolutePath = Annotated[Path, AfterValidator(_parse_absolute_path)]
_Permission = Annotated[str, AfterValidator(_parse_permission)]
_TimeRange = Annotated[tuple[int, int], BeforeValidator(_parse_time_range)]


class Config(BaseModel):
    """The field names are the keys of the file, which docs/service.md describes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    hadoop_conf_dir: _AbsolutePath | None = None
    published_folder: _AbsolutePath | None = None
    report_folder: _AbsolutePath | None = None
    listen: Annotated[str, BeforeValidator(_parse_listen_address)] = "127.0.0.1:9746"
    poll_seconds: Number = Field(5, ge=0.1, le=3600)
    keep_days: Integer = Field(90, ge=PEAK_DAYS, le=36_500)
    objective: Literal["runtime", "cost"] = "runtime"
    allow: Annotated[list[_Permission], _COMMA_SEPARATED] = []
    ranges: Annotated[Ranges, AfterValidator(_parse_ranges)] = {}
    exclude_users: Annotated[list[str], _COMMA_SEPARATED] = []
    exclude_queues: Annotated[list[str], _COMMA_SEPARATED] = []
    exclude_hours: Annotated[list[_TimeRange], _COMMA_SEPARATED] = []
    max_trials: Integer = Field(20, ge=0)
    principal: str | None = None
    keytab: _AbsolutePath | None = None
    ca_file: _AbsolutePath | None = None
    requests_per_second: Number = Field(400, gt=0)  # a history takes four sequential requests

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_values(cls, fields: dict[Any, Any]) -> dict[Any, Any]:
        """Give a key without a value its default."""
        return {key: value for key, value in fields.items() if value is not None}

    @property
    def published_directory(self) -> Path:
        return (self.published_folder or get_default_directory()).absolute()

    @property
    def credentials(self) -> Credentials:
        ca_file = self.ca_file or get_credentials().ca_file
        return Credentials(self.principal, self.keytab, ca_file, self.requests_per_second)


def load_config(path: Path | None) -> Config:
    """Return the configuration in `path`, or the defaults if it is None."""
    config = load_yaml(path, Config) if path else Config.model_validate({})
    config.credentials.check()
    return config


def create_loader(path: Path | None, allow: list[str]) -> Callable[[], tuple[Config, SiteConf]]:
    """Return the function that loads both configurations, at startup and on each reload.

    `allow` holds the values of `--allow`, which are added to those in the file.
    """
    try:
        permissions = [_parse_permission(name) for text in allow for name in _parse_list(text)]
    except ValueError as error:
        raise UsageError(f"--allow {error}") from None

    def load_config_and_site() -> tuple[Config, SiteConf]:
        config = load_config(path)
        try:
            site = load_site_conf(config.hadoop_conf_dir)
        except ClusterError as error:  # as a ConfigurationError, it prevents a restart by systemd
            raise ConfigurationError(f"hadoop_conf_dir: {error.cause}", error.hint) from None
        return config.model_copy(update={"allow": config.allow + permissions}), site

    return load_config_and_site
