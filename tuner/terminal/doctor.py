"""The text of `mrtune doctor`."""

from collections import Counter
from collections.abc import Sequence

from tuner.doctor.check import Check, Status
from tuner.terminal.formatting import sanitize_text, wrap_paragraph

_INDENT = 9


def format_checks(checks: Sequence[Check]) -> str:
    lines = []
    for check in checks:
        label = check.status.upper() if check.status == Status.FAILED else check.status
        lines += wrap_paragraph(f"{check.name}: {check.detail}", _INDENT, label.ljust(_INDENT))
        if check.fix:
            lines += wrap_paragraph(f"Fix: {check.fix}", _INDENT)
        # Commands are never wrapped, so that they can be pasted.
        lines += [" " * (_INDENT + 2) + sanitize_text(command) for command in check.commands]
    counts = Counter(check.status for check in checks)
    totals = (
        f"{counts[Status.OK]} ok, {counts[Status.WARNING]} with a warning, "
        f"{counts[Status.FAILED]} failed."
    )
    return "\n".join([*lines, "", totals])
