import tempfile
from pathlib import Path

import pytest

from connectors.config.reader import load_site_conf, read_properties
from connectors.injection.conf_overlay import create_overlay, share_overlay
from tests.support.site_xml import write_site_xml

SORT_MB = "mapreduce.task.io.sort.mb"


@pytest.fixture
def conf_directory(tmp_path):
    (tmp_path / "conf").mkdir()
    write_site_xml(
        tmp_path / "conf/core-site.xml", '<property name="fixed" value="1" final="true"/>'
    )
    return tmp_path / "conf"


@pytest.mark.parametrize("name", ["mapred-site.xml", "yarn-site.xml", "hdfs-site.xml"])
def test_setting_overrides_a_deprecated_name_whichever_file_loads_last(conf_directory, name):
    write_site_xml(conf_directory / name, '<property name="io.sort.mb" value="77"/>')
    before = (conf_directory / name).read_text()
    with create_overlay(load_site_conf(conf_directory), {SORT_MB: "12"}, "tag") as (copy, _):
        assert read_properties(copy / "mapred-site.xml", copy / name).values[SORT_MB] == "12"
    assert (conf_directory / name).read_text() == before


def test_values_are_escaped_and_a_final_key_is_not_overridden(conf_directory):
    options = """-XX:+Flag -Dbare -Dq="a <b> & 'é'" ${variable} </value>"""
    with create_overlay(
        load_site_conf(conf_directory), {"options": options, "fixed": "2"}, "tag"
    ) as (copy, _):
        assert read_properties(copy / "mapred-site.xml").values == {"options": options}


def test_overlay_is_complete_private_and_removed(conf_directory):
    write_site_xml(conf_directory.parent / "shared.xml", '<property name="included" value="yes"/>')
    write_site_xml(conf_directory / "yarn-site.xml", '<xi:include href="../shared.xml"/>')
    (conf_directory / "shellprofile.d").mkdir()
    (conf_directory / "shellprofile.d/site.sh").write_text("own")
    (conf_directory / "dangling").symlink_to("nowhere")
    with create_overlay(load_site_conf(conf_directory), {}, "tag") as (copy, _):
        assert copy.stat().st_mode & 0o777 == 0o700
        assert load_site_conf(copy).values["included"] == "yes"
        assert (copy / "shellprofile.d/site.sh").read_text() == "own"
    assert not copy.exists()
    assert (conf_directory / "shellprofile.d/site.sh").exists()


def test_real_site_files_change_only_in_the_added_keys(samples):
    directories = {path.parent for path in (samples / "conf").rglob("mapred-site.xml")}
    assert directories
    for site in map(load_site_conf, directories):
        with create_overlay(site, {SORT_MB: "12"}, "tag") as (copy, _):
            assert load_site_conf(copy).values == {**site.values, SORT_MB: "12"}


def test_shared_overlay_is_as_readable_as_its_original():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's directories are private
        original = Path(name)
        original.chmod(0o755)
        write_site_xml(original / "core-site.xml", "").chmod(0o600)
        write_site_xml(original / "yarn-site.xml", "").chmod(0o644)
        with create_overlay(load_site_conf(original), {}, "tag", mapreduce_only=True) as overlay:
            share_overlay(overlay, original)
            for copy in overlay:
                paths = (copy, copy / "core-site.xml", copy / "yarn-site.xml")
                assert [path.stat().st_mode & 0o777 for path in paths] == [0o755, 0o600, 0o644]
