import shlex

import pytest

from connectors.config.reader import load_site_conf
from connectors.config.writer import write_settings
from tuner.wrapper.fingerprint import compute_site_digest
from tuner.wrapper.launch_metadata import compute_digest
from tuner.wrapper.settings_selection import build_launch_metadata


@pytest.fixture
def build_stamp(tmp_path, monkeypatch):
    write_settings(tmp_path / "core-site.xml", {})
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def build(line, name=""):
        return build_launch_metadata(shlex.split(line), name, (), load_site_conf(tmp_path))

    return build


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("hadoop jar app.jar Main {} /out", "/logs/small", "/warehouse/huge"),
        ("hadoop jar app.jar Main {} /out", "logs/small", "logs/huge"),
        ("hadoop jar app.jar Main {} /out", "s3a://key:pw@one/in", "s3a://key:pw@other/in"),
        ("hadoop jar app.jar {} /in /out", "wordcount", "grep"),
        ("hadoop jar {} Main", "app-1.2.jar", "tool-1.2.jar"),
        ("mapred streaming -input {}", "small", "huge"),
        ("mapred streaming -mapper '{} -c'", "uniq", "wc"),
        ("./job.sh --input={}", "/a/b,/a/c", "/a/b,/a/d"),
        ("sqoop import --table {}", "orders", "users"),
        ("hive -e 'select * from {}'", "orders", "users"),
        ("hive -e \"load data inpath '{}' into table t\"", "/small", "/huge"),
        ("sh -c 'hadoop jar app.jar Main {}'", "/small", "/huge"),
    ],
)
def test_different_paths_or_code_are_different_jobs(build_stamp, template, first, second):
    assert build_stamp(template.format(first)).job_id != build_stamp(template.format(second)).job_id


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("/logs/2025-01-31", "/logs/2025-02-01"),
        ("-Dday=2025-01-31", "-Dday=2025-Feb-01"),
        ("/opt/v1/app-1.2.jar", "/opt/v2/app-1.3.jar"),
        ("/logs/1", "/logs/1,/logs/2"),
        ("/logs/1 /out", "/logs/1 /logs/2 /out"),
    ],
)
def test_numbers_and_dates_do_not_change_the_job(build_stamp, first, second):
    assert build_stamp(f"./job.sh {first}").job_id == build_stamp(f"./job.sh {second}").job_id


@pytest.mark.parametrize(
    "template",
    [
        "hadoop jar app.jar Main ann {} /in /out",
        "./load.sh {}",
        "./load.sh --password {}",
        "./load.sh -w {}",
        "./load.sh -p{}",
        "./load.sh --login={}",
        "./load.sh ann/{}@database",
        "./load.sh ann:{}",
        "./load.sh jdbc:mysql://db/shop?user=ann&code={}",
        "./load.sh ftp://ann:{}@host/in",
        "hadoop jar app.jar Main -Ddb.login={}",
        "hadoop jar app.jar Main '-Dmapreduce.map.java.opts=-Xmx1g -Dlogin={}'",
        "sh -c './load.sh ann {}'",
        "mapred streaming -mapper 'load.py {}'",
        "hive -e \"select decrypt(card, '{}') from orders\"",
    ],
)
def test_password_on_the_command_line_enters_no_digest(build_stamp, template):
    first, second = (build_stamp(template.format(password)) for password in ("hunter", "Swordfish"))
    assert first._replace(launch="") == second._replace(launch="")


def test_password_in_the_name_is_redacted_and_enters_no_digest(build_stamp):
    first, second = (build_stamp("job", f"upload password={word}") for word in ("one", "other"))
    assert first._replace(launch="") == second._replace(launch="")
    assert first.name == "upload password=<hidden>"


@pytest.mark.parametrize(
    ("line", "is_password"),
    [
        ("DB_PASSWORD={}", True),
        ("password = '{}'", True),
        ("sqoop import --password {} --table t", True),
        ('mysql -u ann -p"{}" shop', True),
        ("curl ftp://ann:{}@host/in", True),
        ("PASSWORD=${}", False),
        ("KEY={}", False),
        ("password = {}(path)", False),
        ("mkdir -p {}", False),
    ],
)
def test_only_a_password_is_left_out_of_a_scripts_checksum(
    build_stamp, tmp_path, line, is_password
):
    contexts = set()
    for word in ("hunter", "swordfish"):
        (tmp_path / "job.sh").write_text(line.format(word) + "\n")
        contexts.add(build_stamp("sh job.sh").context)
    assert len(contexts) == (1 if is_password else 2)


def test_value_in_too_early_a_site_file_stays_in_the_context(build_stamp, tmp_path):
    """Hadoop ignores it, but stored context digests include it."""
    settings = {"mapreduce.task.io.sort.mb": "64"}
    write_settings(tmp_path / "core-site.xml", settings)
    assert build_stamp("job").context == compute_digest([], settings, [])


def test_site_digest_covers_only_the_context_keys():
    assert compute_site_digest({"unrelated": "1"}) == compute_site_digest({})
    assert compute_site_digest({"mapreduce.map.memory.mb": "1"}) != compute_site_digest({})
