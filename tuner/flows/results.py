"""The results of `flows evaluate` and `flows control`. Their field names are the JSON keys."""

from dataclasses import dataclass
from enum import StrEnum

from tuner.flows.policies import PolicyName


class PublishedVariant(StrEnum):
    START = "start"
    Q_LEARNING = "q_learning"
    PAPER_DQN = "paper_dqn"
    BEST_THRESHOLDS = "best_thresholds"
    BLOOM_FILTERS = "bloom_filters"


@dataclass(frozen=True)
class PublishedResult:
    """The counts cover only the packets after the observation."""

    observe_s: float
    packets: int
    packet_ins: dict[PublishedVariant, int]


@dataclass
class Evaluation:
    capacity: int
    packets: int
    rules: int
    packet_ins: dict[PolicyName, int]
    skipped: int = 0  # captured packets that are not IP, or are too short to have a rule
    cut_off: bool = False  # the capture ends within a packet
    published: PublishedResult | None = None


@dataclass
class SwitchCounters:
    packet_ins: int = 0
    without_rule: int = 0  # packet-ins that were forwarded without installing a rule
    installs: int = 0
    evictions: int = 0
    polls: int = 0
    refusals: int = 0  # error messages from the switch


@dataclass(frozen=True)
class ControlSummary:
    capacity: int
    switches: dict[str, SwitchCounters]  # by datapath id, in hexadecimal
