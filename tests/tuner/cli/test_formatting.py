"""Text for the terminal: escaping, quoting and tables."""

import subprocess

from hypothesis import given
from hypothesis import strategies as st

from tuner.terminal.formatting import WIDTH, format_flags, format_table, sanitize_text


@given(st.text())
def test_sanitized_text_is_printable_and_stable(text):
    sanitized = sanitize_text(text)
    assert sanitized.isprintable()
    assert sanitize_text(sanitized) == sanitized


def test_flags_are_printable_and_a_shell_restores_their_values():
    settings = {
        "plain": "1",
        "quoted": "-Da='b c' $HOME",
        "control": "-Da=\x9b2J \x1b1 \u202e \\n 'é'\n\t-Db",
    }
    flags = format_flags(settings)
    assert all(line.isprintable() for line in flags.split("\n"))
    output = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {flags}"], encoding="utf-8")
    assert output.split("\0")[1::2] == [f"{key}={value}" for key, value in settings.items()]


def test_a_wide_table_shortens_names_and_moves_notes_but_keeps_ids_and_numbers():
    row = ("a" * 70 + " (Stage-1)", "job_1700000000000_10001", 1_234_567_890, "why " * 25)
    _, first, *note = format_table(("Job", "Run", "Seconds", ""), [row]).split("\n")
    assert first.endswith(" (Stage-1)  job_1700000000000_10001  1,234,567,890")
    assert len(first) == WIDTH
    assert " ".join(note).split() == ["why"] * 25
