import getpass

import pytest

from connectors.config.reader import load_site_conf, parse_properties, read_properties
from simulator.errors import ClusterError, ConfigurationError
from simulator.hadoop.substitution import expand_variables
from tests.support.site_xml import render_property, write_site_xml


def test_reads_both_forms_as_hadoop_does(tmp_path):
    body = [
        render_property(" padded\n", " kept "),
        '<property name="short" value="1" final="true"/>',
        render_property("empty", "first"),
        render_property("empty", ""),
        render_property("mapreduce.task.io.sort.mb", "100"),
        render_property("io.sort.mb", "200"),
        render_property("commented", "a<!-- note -->b"),
        render_property("nearly.final", "1", "<final> true </final>"),
        f"<configuration>{render_property('nested', '${short}')}</configuration>",
    ]
    properties = read_properties(write_site_xml(tmp_path / "site.xml", "".join(body)))
    assert properties.values == {
        "padded": " kept ",
        "short": "1",
        "empty": "first",
        "mapreduce.task.io.sort.mb": "200",
        "commented": "ab",
        "nearly.final": "1",
        "nested": "${short}",
    }
    assert properties.finals == {"short"}


def test_a_later_file_wins_unless_the_key_is_final(tmp_path):
    write_site_xml(
        tmp_path / "core-site.xml",
        render_property("a", "1") + render_property("b", "1", "<final>true</final>"),
    )
    write_site_xml(
        tmp_path / "mapred-site.xml", render_property("a", "2") + render_property("b", "2")
    )
    site = load_site_conf(tmp_path)
    assert (site.values, site.finals, site.directory) == ({"a": "2", "b": "1"}, {"b"}, tmp_path)


def test_includes_are_read_at_their_position(tmp_path):
    write_site_xml(
        tmp_path / "more.xml", render_property("a", "included") + render_property("b", "included")
    )
    fallback = f"<xi:fallback>{render_property('c', 'fallback')}</xi:fallback>"
    body = f"""{render_property("a", "before")}<xi:include href="more.xml"/>
        {render_property("b", "after")}
        <xi:include href="absent.xml">{fallback}</xi:include>"""
    values = read_properties(write_site_xml(tmp_path / "site.xml", body)).values
    assert values == {"a": "included", "b": "after", "c": "fallback"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<property><name>a</value></property>", "broken XML"),
        ('<xi:include href="absent.xml"/>', "does not exist"),
        ('<xi:include href="site.xml"/>', "includes it in turn"),
        ('<xi:include href="http://files.invalid/a.xml"/>', "only local files"),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, body, cause):
    with pytest.raises(ConfigurationError, match=rf"site.xml, line 2: .*{cause}"):
        read_properties(write_site_xml(tmp_path / "site.xml", body))


def test_includes_that_multiply_are_refused(tmp_path):
    for level in range(9):
        write_site_xml(tmp_path / f"{level}.xml", f'<xi:include href="{level + 1}.xml"/>' * 20)
    write_site_xml(tmp_path / "9.xml", "")
    with pytest.raises(ConfigurationError, match="over 100 includes"):
        read_properties(tmp_path / "0.xml")


def test_account_without_a_name_expands_to_a_question_mark(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: {}["uid"])
    write_site_xml(tmp_path / "core-site.xml", "")
    assert load_site_conf(tmp_path).get("hadoop.tmp.dir") == "/tmp/hadoop-?"


def test_no_other_file_gets_in_through_an_entity_or_a_job(tmp_path):
    other = write_site_xml(tmp_path / "other.xml", render_property("a", "private"))
    doctype = f'<!DOCTYPE configuration [<!ENTITY other SYSTEM "{other}">]>'
    with pytest.raises(ConfigurationError, match="undefined entity"):
        read_properties(write_site_xml(tmp_path / "site.xml", "&other;", doctype))
    job = write_site_xml(tmp_path / "job.xml", f'<xi:include href="{other}"/>')
    assert parse_properties(job.read_bytes(), "job.xml").values == {}


def test_directory_comes_from_the_environment(tmp_path, monkeypatch):
    directory = tmp_path / "etc/hadoop"
    directory.mkdir(parents=True)
    write_site_xml(directory / "core-site.xml", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    assert load_site_conf().directory == directory
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    with pytest.raises(ClusterError, match=r"HADOOP_CONF_DIR.*mrtune sandbox exec"):
        load_site_conf()


def test_vendor_site_files_are_read(samples):
    assert (
        load_site_conf(samples / "conf/cloudera-manager-b").values["mapreduce.map.memory.mb"] == "0"
    )
    assert "${hdp.version}" in "".join(load_site_conf(samples / "conf/hdinsight").values.values())
    with pytest.raises(ConfigurationError, match="not a Hadoop <configuration>"):
        read_properties(samples / "conf/hdp-sandbox/fairscheduler.xml")


def test_value_of_11_mb_is_read():
    paths = ",".join(f"hdfs://main/warehouse/{'x' * 40}/day={day}" for day in range(150_000))
    assert len(paths) > 10_500_000
    xml = f"<configuration>{render_property('inputdir', paths)}</configuration>".encode()
    assert parse_properties(xml, "job.xml").values == {"inputdir": paths}


@pytest.mark.parametrize("filler", ["<a/>", "\n", "&amp;"])
def test_excessive_markup_is_refused_before_parsing(filler):
    xml = f"<configuration>{filler * 1_000_001}</configuration>".encode()
    with pytest.raises(ConfigurationError, match="over 1,000,000"):
        parse_properties(xml, "job.xml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_a_site_file_may_declare_entities(tmp_path, encoding):
    path = write_site_xml(
        tmp_path / "site.xml", render_property("a", "&e;"), '<!DOCTYPE c [<!ENTITY e "1">]>'
    )
    assert read_properties(path).values == {"a": "1"}
    with pytest.raises(ConfigurationError, match="entity"):
        parse_properties(path.read_text().encode(encoding), "job.xml")


@pytest.mark.parametrize("encoding", ["UTF-8", "utf8", "UTF-16", "GBK"])
def test_declared_encoding_and_default_namespace_are_honored(encoding):
    body = f'<configuration xmlns="urn:site">{render_property("queue", "生产")}</configuration>'
    xml = f'<?xml version="1.0" encoding="{encoding}"?>{body}'.encode(encoding)
    assert parse_properties(xml, "job.xml").values == {"queue": "生产"}


@pytest.mark.parametrize(
    "xml",
    [
        b"",
        b'<?xml version="1.0" encoding="no-such"?><configuration/>',
        b"<configuration>\xff</configuration>",
        b"<configuration>" + b"<a>" * 5000 + b"</a>" * 5000 + b"</configuration>",
    ],
    ids=["empty", "unknown encoding", "not UTF-8", "deep"],
)
def test_unreadable_file_is_named(tmp_path, xml):
    (tmp_path / "site.xml").write_bytes(xml)
    with pytest.raises(ConfigurationError, match=r"site\.xml"):
        read_properties(tmp_path / "site.xml")


@pytest.mark.parametrize(
    ("conf", "expected"),
    [
        ({"a": "${a}" * 100_000}, "${unknown} ${a}"),
        ({"a": "${b}" * 100_000, "b": "${a}" * 100_000}, "${unknown} ${a}"),
        ({"a": "${${b}}", "b": "c", "c": "1"}, "${unknown} 1"),
    ],
    ids=["self-reference", "cycle", "nested"],
)
def test_recorded_value_is_expanded_unless_it_would_grow_without_end(conf, expected):
    assert expand_variables("${unknown} ${a}", conf) == expected


def test_site_value_that_refers_to_itself_is_kept_and_a_cycle_is_refused(tmp_path):
    values = {"self": "x${self}", "a": "${b}", "b": "${a}"}
    body = "".join(render_property(key, value) for key, value in values.items())
    site = load_site_conf(write_site_xml(tmp_path / "core-site.xml", body).parent)
    assert site.read("self") == "x${self}"
    with pytest.raises(ConfigurationError, match="circular"):
        site.read("a")
