import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.http.json_values import (
    get_object,
    get_objects,
    parse_float,
    parse_int,
    parse_string,
)
from tests.support.json_strategies import JSON_VALUES


@pytest.mark.parametrize(
    ("jobs", "count"),
    [
        (None, 0),
        ("", 0),
        ({}, 0),
        ({"job": ""}, 0),
        ({"job": {"id": 1}}, 1),
        ({"job": [{"id": 1}] * 2}, 2),
    ],
)
def test_every_representation_of_a_list_is_read(jobs, count):
    assert get_objects({"jobs": jobs}, "jobs", "job") == [{"id": 1}] * count


def test_every_representation_of_a_scalar_is_read():
    assert [parse_string(value) for value in (False, 7, None, "a")] == ["false", "7", "", "a"]
    assert [parse_float(value) for value in ("7", 7)] == [7, 7]
    assert {parse_float(value) for value in ("", None, "NaN", "1e999", 10**400)} == {None}
    assert parse_int(2**60 + 1) == 2**60 + 1


@given(JSON_VALUES, st.lists(st.sampled_from("ab"), min_size=1, max_size=3))
def test_any_json_value_gives_the_declared_types(value, path):
    assert type(get_object(value, *path)) is dict
    assert all(type(item) is dict for item in get_objects(value, *path))
    assert type(parse_string(value)) is str
    assert type(parse_int(value)) is int
    assert isinstance(parse_float(value), float | None)
