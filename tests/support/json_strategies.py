"""Hypothesis strategies for JSON documents."""

import copy

from hypothesis import strategies as st

JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.sampled_from("ab"), values, max_size=2)
    ),
    max_leaves=5,
)


@st.composite
def replace_one_value(draw, document):
    """Return a copy of `document` in which one value, at any depth, is an arbitrary JSON value."""
    document = copy.deepcopy(document)
    slots = []
    containers = [document]
    while containers:
        container = containers.pop()
        for key in container if isinstance(container, dict) else range(len(container)):
            slots.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = slots[draw(st.integers(0, len(slots) - 1))]
    container[key] = draw(JSON_VALUES)
    return document
