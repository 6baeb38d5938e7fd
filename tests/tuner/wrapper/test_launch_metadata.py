import json
from urllib.parse import unquote

import pytest

from simulator.hadoop.mapreduce import keys
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin

STAMP = LaunchMetadata("a" * 16, "ann", "b" * 12, "c" * 12)


@pytest.mark.parametrize(
    ("fields", "expected_length"),
    [({}, 10), ({"origin": Origin.TUNE}, 11), ({"verified": ("spills",)}, 12)],
)
def test_trailing_defaults_are_omitted_also_in_a_nested_stamp(fields, expected_length):
    inner = STAMP._replace(**fields)
    outer = inner._replace(failed=inner)
    stored = json.loads(unquote(outer.to_text()))
    assert len(stored) == len(stored[8]) == expected_length
    assert LaunchMetadata.from_text(outer.to_text()) == outer


@pytest.mark.parametrize(
    "fields",
    [
        {"allow": ("heartbeat",)},
        {"verified": ("heartbeat",)},
        {"origin": "cron"},
        {"launch": "../other"},
        {"name": "x" * 801},
        {"user": 7},
    ],
)
def test_invalid_stamp_is_rejected(fields):
    assert LaunchMetadata.from_text(STAMP._replace(**fields).to_text()) is None


def test_stamp_survives_redaction_of_the_job_configuration():
    stamp = STAMP._replace(name='key=1 ${x} "token": 2 a://b@c')
    stored = keys.filter_allowed_keys({keys.LAUNCH_METADATA: stamp.to_text()})
    assert LaunchMetadata.from_text(stored[keys.LAUNCH_METADATA]) == stamp
