"""mrtune's reader and Hadoop's own `Configuration` class must read the same strings."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from connectors.config.hadoop_defaults import DEFAULTS
from connectors.config.reader import SITE_FILES, load_site_conf
from connectors.sandbox.distribution import find_distribution
from simulator.errors import ConfigurationError
from simulator.hadoop.mapreduce import keys
from tests.support.site_xml import FINAL, render_property, write_site_xml

pytestmark = pytest.mark.sandbox

USED_KEYS = (keys.ALLOWED_KEYS - keys.RELEASE_MARKERS.keys()) | DEFAULTS.keys()
SORT = "mapreduce.task.io.sort.mb"
OPTIONS = "mapreduce.map.java.opts"
ENVIRONMENT = {"SET": "from-outside", "EMPTY": "", "HADOOP_OPTS": "-Dhdp.version=2.6"}


def render_variable_chain(length):
    links = "".join(render_property(f"v{n}", f"${{v{n + 1}}}") for n in range(1, length))
    return render_property(OPTIONS, "${v1}") + links + render_property(f"v{length}", "end")


def render_include(href, inside=""):
    return f'<xi:include href="{href}">{inside}</xi:include>'


# A body of mapred-site.xml, or the bodies of several files.
CASES = {
    "nothing set": "",
    "undone by a later default": {"core-site.xml": render_property(SORT, 1)},
    "final before its default": {"core-site.xml": render_property(SORT, 1, FINAL)},
    "in a later file": {
        "mapred-site.xml": render_property(SORT, 1),
        "yarn-site.xml": render_property(SORT, 2),
    },
    "yarn's key in mapred": render_property("yarn.scheduler.minimum-allocation-mb", 1),
    "final and empty": render_property(SORT, "", FINAL) + render_property(SORT, 2),
    "final old name": render_property("io.sort.mb", 1, FINAL) + render_property(SORT, 2),
    "old name last": render_property(SORT, 2) + render_property("io.sort.mb", 1),
    "old name as a variable": render_property(SORT, 5) + render_property(OPTIONS, "${io.sort.mb}"),
    "default as a variable": render_property(OPTIONS, "-Djava.io.tmpdir=${hadoop.tmp.dir}"),
    "blank": render_property(SORT, " ") + render_property(OPTIONS, "\n  -Xmx1g\n"),
    "markup": render_property(OPTIONS, "a&amp;<![CDATA[<b>]]><!-- c -->&#233;"),
    "two values": render_property(SORT, 1, "<value>2</value>")
    + render_property(OPTIONS, "a", "<value/>"),
    "wrapped": f"<group>{render_property(SORT, 1)}</group>",
    "environment": render_property(
        OPTIONS, "${env.SET} ${env.EMPTY:-a} ${env.EMPTY-b} ${env.UNSET-c}"
    ),
    "unset environment": render_property(OPTIONS, "${env.UNSET}"),
    "jvm property first": render_property("hdp.version", "file")
    + render_property(OPTIONS, "${hdp.version}${user.name}"),
    "after an unknown": render_property("a", 1) + render_property(OPTIONS, "${a} ${unknown} ${a}"),
    "nested": render_property("a", "b")
    + render_property("b", "c")
    + render_property(OPTIONS, "${${a}} ${} ${a b} $${a}"),
    "itself": render_property("a", 1) + render_property(OPTIONS, f"${{a}} ${{{OPTIONS}}}"),
    "circle": render_property("a", "${b}")
    + render_property("b", "${a}")
    + render_property(OPTIONS, "${a}"),
    "19 deep": render_variable_chain(19),
    "20 deep": render_variable_chain(20),
    "includes": {
        "mapred-site.xml": render_include("sub/a.xml"),
        "sub/a.xml": render_include("both.xml"),
        "both.xml": render_property(SORT, 1),
        "sub/both.xml": render_property(SORT, 2),
    },
    "beside its includer": {
        "mapred-site.xml": render_include("sub/a.xml"),
        "sub/a.xml": render_include("b.xml"),
        "sub/b.xml": "",
    },
    "fallback": render_include(
        "absent.xml", f"<xi:fallback>{render_property(SORT, 1)}</xi:fallback>"
    ),
    "unused fallback": {
        "mapred-site.xml": render_include(
            "a.xml", f"<xi:fallback>{render_property(SORT, 1)}</xi:fallback>"
        ),
        "a.xml": render_property(OPTIONS, "a"),
    },
    "missing include": render_include("absent.xml"),
    "broken": "<property>",
}


def generate_site_files(seed):
    generator = random.Random(seed)
    names = [SORT, "io.sort.mb", OPTIONS, "yarn.scheduler.minimum-allocation-mb", "dfs.block.size"]
    values = ["1", " 2 ", "", "${mine}", "${unknown}3"]

    def render_entry():
        name = generator.choice([*names, "mine"])
        value = generator.choice(values[:3] if name == "mine" else values)
        return render_property(name, value, FINAL if value and generator.random() < 0.15 else "")

    return {file: "".join(render_entry() for _ in range(3)) for file in SITE_FILES}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HADOOP_CLIENT_OPTS", raising=False)


def read_with_hadoop(directories):
    """Return what Hadoop reads from each directory, and its table of deprecated keys."""
    hadoop = find_distribution(lambda _: None, "3.4")
    java = [*hadoop.java.build_command(), "-XX:TieredStopAtLevel=1", ENVIRONMENT["HADOOP_OPTS"]]
    source = Path(__file__).with_name("HadoopReads.java")
    command = [*java, "-cp", ":".join(hadoop.classpath), source, *directories]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    deprecated_keys = {line.split()[0]: line.split()[1:] for line in lines[len(directories) :]}
    return dict(zip(directories, map(json.loads, lines), strict=False)), deprecated_keys


def find_differences(directory, expected):
    try:
        site = load_site_conf(directory)
        actual = {key: site.read(key) for key in USED_KEYS}
    except ConfigurationError as error:
        return {} if "refused" in expected else {"mrtune refuses": error}
    if "refused" in expected:
        return {"Hadoop refuses": expected["refused"]}
    differences = {
        k: (v, expected["values"].get(k))
        for k, v in actual.items()
        if v != expected["values"].get(k)
    }
    finals = (site.finals ^ set(expected["finals"])) & USED_KEYS
    return differences | dict.fromkeys(finals, "is final for only one")


def assert_same_values(directories):
    read, _ = read_with_hadoop(directories)
    assert {
        f.name: differences for f in directories if (differences := find_differences(f, read[f]))
    } == {}


def test_edge_cases_and_random_files_match_hadoop(tmp_path):
    cases = CASES | {f"seed {seed}": generate_site_files(seed) for seed in range(40)}
    for name, files in cases.items():
        for file, body in (files if type(files) is dict else {"mapred-site.xml": files}).items():
            path = tmp_path / name.replace(" ", "-") / file
            path.parent.mkdir(parents=True, exist_ok=True)
            write_site_xml(path, body)
    assert_same_values(list(tmp_path.iterdir()))


def test_every_sample_matches_hadoop(samples, tmp_path):
    """Vendors' directories, and jobs' recorded configurations read as site files."""
    for number, recorded in enumerate(samples.rglob("*_conf.xml")):
        directory = tmp_path / f"{number}-{recorded.stem}"
        directory.mkdir()
        shutil.copy(recorded, directory / "yarn-site.xml")
    assert_same_values([*(samples / "conf").iterdir(), *tmp_path.iterdir()])


def test_every_deprecated_name_of_a_used_key_is_known():
    _, deprecated_keys = read_with_hadoop([])
    expected = {old: key for old, new in deprecated_keys.items() for key in new if key in USED_KEYS}
    missing = dict(sorted(expected.items() - keys.DEPRECATED_KEYS.items()))
    assert not missing, json.dumps(missing)
