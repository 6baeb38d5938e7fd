"""The reasons for a job's settings, as text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from simulator.hadoop.permissions import PERMISSIONS
from tuner.terminal.formatting import wrap_paragraph
from tuner.tuning.descriptions.explanations import Reason


def format_reason_list(reasons: Sequence[Reason]) -> list[str]:
    lines = ["Why, with the simulated seconds that each saves:"]
    for reason in reasons:
        gain = f"{reason.predicted_gain_s:z.1f} s  "
        for index, change in enumerate(reason.changes):
            label = f"{change.key} ({change.part})" if change.part else change.key
            text = f"{label}: {change.before} -> {change.after}"
            lines += wrap_paragraph(text, 10, gain if index == 0 else "")
        explanation = reason.why
        if reason.predicted_gain_gb_s >= 1:
            explanation += f" Saves {reason.predicted_gain_gb_s:,.0f} GB-s."
        lines += wrap_paragraph(explanation, 12)
        if reason.evidence:
            lines += wrap_paragraph(f"Measured: {reason.evidence}.", 12)
    return lines


def format_permission_notice(required_permissions: Mapping[str, str]) -> list[str]:
    """Return a notice for each permission in `required_permissions`, a map from Hadoop keys."""
    keys_by_permission = defaultdict(list)
    for key, permission in required_permissions.items():
        keys_by_permission[permission].append(key)
    lines = []
    for permission, keys in keys_by_permission.items():
        notice = (
            f"Needs --allow {permission}, or equal output shown by `mrtune validate`: "
            f"{', '.join(keys)}. This {PERMISSIONS[permission]}."
        )
        lines += [*wrap_paragraph(notice), ""]
    return lines
