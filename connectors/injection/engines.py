"""Predicts whether a command starts Tez or Spark, which also read MapReduce's keys.

Hive on Tez takes its container size, JVM options and buffers from them, and fails if two garbage
collectors are named. Spark takes its split sizes from them.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from connectors.config.reader import SiteConf, read_properties
from connectors.injection.command import HADOOP_PROGRAMS, get_program_name
from connectors.injection.conf_directory import (
    FRONT_ENDS,
    find_front_end_directory,
    find_front_end_home,
)
from connectors.injection.script_text import read_script
from simulator.errors import NoJobError

HIVE_ENGINE_KEY = "hive.execution.engine"

_HIVE_MAPREDUCE = "mr"
_HIVE_ENGINE = re.compile(r"""hive\.execution\.engine\s*=\s*["']?([^\s;"']+)""", re.IGNORECASE)
_OTHER_ENGINE = re.compile(
    r"(?:(?<!\S)-x|exectype)[\s=]+(tez|spark)"  # Pig
    r"|\byarn-(tez)\b|\b(tez)[\w.-]*\.jar\b"
    r"|\b(spark)\d?-(?:submit|sql|shell)\b|\bpy(spark)\b"
)


class OtherEngineError(NoJobError):
    def __init__(self, engine: str) -> None:
        super().__init__(
            f"the command runs on {engine.title()}, and mrtune tunes only MapReduce",
            f"For Hive, {HIVE_ENGINE_KEY} must be mr." if engine == "tez" else "",
        )


def find_other_engine(command: Sequence[str], text: str, site: SiteConf) -> str | None:
    """Return the engine other than MapReduce that `command` may start, given its `text`."""
    program = get_program_name(command)
    if program in HADOOP_PROGRAMS:
        return None
    if program == "pig" or program not in FRONT_ENDS:
        pig_command = command if program == "pig" else ["pig"]
        text += read_script(find_front_end_directory(pig_command, os.environ) / "pig.properties")
    if match := _OTHER_ENGINE.search(text):
        return "".join(match.groups(""))
    for engine in _HIVE_ENGINE.findall(text):
        if engine.lower() != _HIVE_MAPREDUCE:
            return "spark" if engine.lower() == "spark" else "tez"  # or a variable that may be
    if program in ("pig", "sqoop", "beeline"):  # HiveServer2 has a hive-site.xml of its own
        return None
    if program == "hive" and sets_hive_engine(text):
        return None
    engine = _get_default_hive_engine(command if program == "hive" else ["hive"], site)
    return None if engine == _HIVE_MAPREDUCE else engine


def sets_hive_engine(text: str) -> bool:
    return bool(_HIVE_ENGINE.search(text))


def _get_default_hive_engine(hive_command: Sequence[str], site: SiteConf) -> str:
    for directory in (site.directory, find_front_end_directory(hive_command, os.environ)):
        hive_site = directory / "hive-site.xml"
        if os.path.isfile(hive_site) and os.access(hive_site, os.R_OK):
            if engine := read_properties(hive_site).values.get(HIVE_ENGINE_KEY):
                return engine.strip().lower()
            break  # Hive reads only the first on its classpath
    home = find_front_end_home(hive_command, os.environ)
    is_hive_4 = home and any(home.glob("lib/hive-exec-[4-9]*.jar"))
    return "tez" if is_hive_4 else _HIVE_MAPREDUCE
