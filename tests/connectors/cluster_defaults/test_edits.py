import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.cluster_defaults.edits import (
    EditStatus,
    apply_edits,
    plan_property_edits,
    revert_edits,
)
from connectors.config.reader import parse_properties

SORT_MB_KEY = "mapreduce.task.io.sort.mb"
OPTIONS_KEY = "mapreduce.map.java.opts"
FRAGMENTS = [
    f"<property><name>{SORT_MB_KEY}</name><value>1</value></property>",
    "<property>\n\t<name> io.sort.mb </name>\n\t<value>\n 2\n</value>\n</property >",
    "<property><value>3</value><description>a > b</description>"
    f"<name>{SORT_MB_KEY}</name></property>",
    f"<property><name>{SORT_MB_KEY}</name><value/></property>",
    f"<property><name>{SORT_MB_KEY}</name><value><!-- was 3 -->4</value></property>",
    f"<property><name>{OPTIONS_KEY}</name><value><![CDATA[-Da=<b></value>]]></value></property>",
    f"<property><name>{OPTIONS_KEY}</name><value>-Da=&quot;b&quot;</value></property>",
    f"<property name='{SORT_MB_KEY}' value='5'/>",
    f"<!-- <property><name>{SORT_MB_KEY}</name><value>6</value></property> </configuration> -->",
    "<property><name>unrelated</name><value>&#x41;</value></property>",
    f"<configuration><property><name>{SORT_MB_KEY}</name><value>7</value></property></configuration>",
    *["\n", "\r\n", "  ", "\n\n\t"] * 2,
]


@st.composite
def generate_site_text(draw):
    """Return a valid site file with any layout, or None for a missing file."""
    body = "".join(draw(st.lists(st.sampled_from(FRAGMENTS), max_size=8)))
    roots = [
        f"<configuration>{body}</configuration>",
        f"<configuration a='b'>{body}</configuration >",
    ]
    if not body:
        roots += ["<configuration/>", "<configuration />", None]
    root = draw(st.sampled_from(roots))
    if root is None:
        return None
    prolog = draw(st.sampled_from(["", '<?xml version="1.0"?>\r\n', "<!-- <configuration> -->"]))
    return prolog + root + draw(st.sampled_from(["", "\n", "<!-- /> -->\n"]))


# Any characters that XML allows, without the surrounding whitespace that Hadoop trims.
VALUES = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]), max_size=12).map(str.strip)
SETTINGS = st.dictionaries(
    st.sampled_from([SORT_MB_KEY, OPTIONS_KEY, "mapreduce.job.reduces"]), VALUES, min_size=1
)


def edit_text(text, settings, **options):
    """Return the edits that give `settings` to `text`, and the new text."""
    edits = plan_property_edits("file", text, settings, **options)
    return edits, apply_edits({"file": text}, edits)["file"]


def parse_values(text):
    values = parse_properties(text.encode(), "file").values if text else {}
    return {key: value.strip() for key, value in values.items()}


@hypothesis.settings(max_examples=300)
@given(generate_site_text(), SETTINGS)
def test_edits_set_only_their_values_and_revert_to_the_same_bytes(text, settings):
    edits, new = edit_text(text, settings)
    assert parse_values(new) == parse_values(text) | settings
    assert new.count("<!--") == (text or "").count("<!--")
    for edit in edits:
        assert edit.get_status(text) is EditStatus.NOT_APPLIED
        assert edit.get_status(new) is EditStatus.APPLIED
    assert revert_edits({"file": new}, edits) == {"file": text}


@hypothesis.settings(max_examples=150)
@given(generate_site_text(), st.lists(SETTINGS, min_size=2, max_size=4))
def test_stacked_changes_revert_to_each_earlier_text(text, changes):
    stack = []
    for settings in changes:
        edits, new = edit_text(text, settings)
        stack.append((text, edits))
        text = new
    for earlier_text, edits in reversed(stack):
        assert all(edit.get_status(text) is EditStatus.APPLIED for edit in edits)
        text = revert_edits({"file": text}, edits)["file"]
        assert text == earlier_text


@given(generate_site_text(), SETTINGS, VALUES)
def test_reverting_keeps_a_property_that_was_added_later(text, settings, value):
    edits, new = edit_text(text, settings)
    _, extended = edit_text(new, {"added.later": value})
    reverted = revert_edits({"file": extended}, edits)["file"]
    assert parse_values(reverted) == parse_values(text) | {"added.later": value}


def test_a_value_changes_in_place_and_a_new_property_is_formatted_like_the_last():
    entry = "\t<property>\r\n\t\t<name>{}</name>\r\n\t\t<value>{}</value>\r\n\t</property>\r\n"
    document = "<configuration>\r\n<!-- note -->\r\n{}</configuration>\r\n"
    _, new = edit_text(
        document.format(entry.format("io.sort.mb", 1)), {SORT_MB_KEY: "2", OPTIONS_KEY: "-Xmx1g"}
    )
    assert new == document.format(
        entry.format("io.sort.mb", 2) + entry.format(OPTIONS_KEY, "-Xmx1g")
    )


@pytest.mark.parametrize("text", [None, "", FRAGMENTS[-9], f"{FRAGMENTS[9]}\n", FRAGMENTS[7]])
def test_a_safety_valve_has_no_root(text):
    edits, new = edit_text(text, {SORT_MB_KEY: "2"}, has_root=False)
    assert parse_values(f"<configuration>{new}</configuration>")[SORT_MB_KEY] == "2"
    assert revert_edits({"file": new}, edits) == {"file": text}


def test_a_modified_property_is_a_conflict():
    (edit,), new = edit_text("<configuration>\n</configuration>", {SORT_MB_KEY: "2"})
    assert edit.get_status(new.replace("\n", "\n\n   ")) is EditStatus.APPLIED
    assert edit.get_status(new.replace(">2<", ">3<")) is EditStatus.CONFLICT
    assert (
        edit.get_status(new.replace("</value>", "</value><final>true</final>"))
        is EditStatus.CONFLICT
    )


def test_a_value_that_someone_has_repeated_or_made_final_is_a_conflict():
    (edit,), new = edit_text(
        f"<configuration>{FRAGMENTS[0]}</configuration>", {SORT_MB_KEY: "1000"}
    )
    repeated = FRAGMENTS[0].replace(">1<", ">1000<")
    assert (
        edit.get_status(new.replace("</configuration>", f"{repeated}</configuration>"))
        is EditStatus.CONFLICT
    )
    assert (
        edit.get_status(new.replace("</value>", "</value><final>true</final>"))
        is EditStatus.CONFLICT
    )
    assert (
        edit.get_status(new.replace("</value>", "</value><description>a</description>"))
        is EditStatus.APPLIED
    )


def test_an_overridden_secret_is_not_copied_into_the_record():
    entry = f"<property><name>{OPTIONS_KEY}</name><value>-Dpassword=hunter2</value></property>"
    edits, _ = edit_text(f"<configuration>{entry}</configuration>", {OPTIONS_KEY: "-Xmx1g"})
    assert "hunter2" not in repr(edits)
