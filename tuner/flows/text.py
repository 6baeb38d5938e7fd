"""Terminal output of `flows evaluate` and `flows control`."""

from collections.abc import Mapping
from dataclasses import astuple, fields

from tuner.flows.policies import PolicyName
from tuner.flows.results import ControlSummary, Evaluation, PublishedVariant, SwitchCounters
from tuner.terminal.formatting import format_table, wrap_paragraph

_DESCRIPTIONS: dict[str, str] = {
    PolicyName.DQN: "burst LFU, tuned online",
    PolicyName.POLLED_LRU: "LRU from polled counters",
    PolicyName.LRU: "sees every packet",
    PolicyName.IDLE_TIMEOUT: "10 s; rejects when full",
    PolicyName.BURST_LFU: "fixed; sees every packet",
    PolicyName.BELADY: "the offline optimum",
    PublishedVariant.START: "90 packets, or 30 s",
    PublishedVariant.Q_LEARNING: "pre-trained, 150 episodes",
    PublishedVariant.PAPER_DQN: "pre-trained, 150 episodes",
    PublishedVariant.BEST_THRESHOLDS: "exhaustive search",
    PublishedVariant.BLOOM_FILTERS: "reactive eviction",
}


def format_evaluation(evaluation: Evaluation) -> str:
    lines = wrap_paragraph(
        f"Simulated: {evaluation.packets:,} packets of {evaluation.rules:,} rules, "
        f"through a table of {evaluation.capacity:,}."
    )
    if evaluation.skipped:
        lines.append(
            f"Skipped: {evaluation.skipped:,} packets that are not IP, or were captured too short."
        )
    lines += ["", _format_comparison(evaluation.packet_ins, evaluation.packets, PolicyName.LRU)]
    if published := evaluation.published:
        heading = (
            f"The published method, which preinstalls, on the {published.packets:,} packets "
            f"after {published.observe_s:g} s of observation:"
        )
        table = _format_comparison(published.packet_ins, published.packets, PublishedVariant.START)
        lines += ["", *wrap_paragraph(heading), "", table]
    return "\n".join(lines)


def format_control_summary(summary: ControlSummary) -> str:
    if not summary.switches:
        return "No switch connected."
    header = ("switch", *(field.name for field in fields(SwitchCounters)))
    rows = [(name, *astuple(counters)) for name, counters in summary.switches.items()]
    return format_table(header, rows)


def _format_comparison[Name: str](
    packet_ins: Mapping[Name, int], packet_count: int, baseline: Name
) -> str:
    """Return a table of `packet_ins` relative to `baseline`, or to the first if that is absent."""
    if baseline not in packet_ins:
        baseline = next(iter(packet_ins))
    baseline_count = packet_ins[baseline]
    rows = []
    for name, count in packet_ins.items():
        change_percent = 100 * (count / baseline_count - 1) if baseline_count else None
        rows.append(
            (name, count, 10_000 * count / packet_count, change_percent, _DESCRIPTIONS[name])
        )
    return format_table(("policy", "packet-ins", "in 10,000", f"% vs {baseline}", ""), rows)
