"""Jobs that run through `mrtune run` without Hadoop, and end in a FakeCluster's history."""

import json
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

# A command that prints the configuration that a job would get.
STUB_COMMAND = ("sh", "-c", 'cat "$HADOOP_CONF_DIR/mapred-site.xml"')


def parse_properties(xml: str) -> dict[str, str]:
    """Return the properties of a Hadoop site file."""
    properties = ElementTree.fromstring(xml).iter("property")
    return {element.findtext("name"): element.findtext("value") for element in properties}


def has_published_trial(published_directory: Path) -> bool:
    """Return whether a file in `published_directory` gives a job's next run trial settings."""
    for path in published_directory.glob("[!.]*.json"):
        with suppress(FileNotFoundError):
            _purpose, changes, *_ = json.loads(path.read_text())["trial"]
            if changes:
                return True
    return False
