import pytest

from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.redaction import redact_secrets


@pytest.mark.parametrize(
    "text",
    [
        "--password hunter2 x",
        '{"apiToken": "hunter2"}',
        "pw=hunter2",
        "jdbc:oracle:thin:scott/hunter2@db",
        "s3a://AKIA:ab/hunter2@bucket",
    ],
)
def test_secrets_in_a_value_are_masked(text):
    assert "hunter2" not in redact_secrets(text)


def test_a_principal_in_a_path_is_not_masked():
    path = "hdfs://nn:8020/user/ann@REALM/out"
    assert redact_secrets(path) == path


def test_the_stored_configuration_has_the_settings_and_no_secret():
    conf = {
        "javax.jdo.option.ConnectionPassword": "hunter2",
        "mapreduce.map.java.opts": (
            "-Ddb.password='hunter2 x' -Durl=s3a://id:hunter2@bucket -Dp=${my.secret} -Xmx1g"
        ),
        "my.secret": "hunter2",
        "mapreduce.map.env": "JAVA_TOOL_OPTIONS=-Dtoken=hunter2",
        "stream.map.streamprocessor": "load.py hunter2",
    }
    stored = keys.filter_allowed_keys(conf)
    assert "hunter2" not in repr(stored)
    assert get_effective_settings(stored)["map_heap_mb"] == 1024
    assert keys.JVM_FLAGS_IN_ENVIRONMENT in stored
