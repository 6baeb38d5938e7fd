"""Why each setting changes: its simulated gain, its effect, and the measurement behind it."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

if TYPE_CHECKING:  # commands that only print stored reasons must not load numpy
    from simulator.modelling.batch import Array
    from tuner.tuning.evaluator import CandidateEvaluator


@dataclass(frozen=True)
class Change:
    key: str
    part: str  # the flag, if `key` holds JVM options
    before: str
    after: str


@dataclass(frozen=True)
class Reason:
    """The field names are JSON keys, in output and in the database."""

    changes: list[Change]
    predicted_gain_s: float  # lost if only these changes are left out
    predicted_gain_gb_s: float
    why: str
    evidence: str  # empty if the history has none

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            changes=[Change(**change) for change in record["changes"]],
            predicted_gain_s=record["predicted_gain_s"],
            predicted_gain_gb_s=record["predicted_gain_gb_s"],
            why=record["why"],
            evidence=record["evidence"],
        )


class ChangeDescription(NamedTuple):
    """What an engine says about the parameter values of one dimension."""

    changes: list[Change]
    effect: str
    evidence: str


def build_reasons(
    evaluator: CandidateEvaluator,
    candidate: Array,
    describe_changes: Callable[[Mapping[str, Any]], ChangeDescription],
) -> list[Reason]:
    """Return a reason for each dimension that `candidate` changes, the largest gain first.

    `describe_changes` gets the parameter values of one dimension.
    """
    if not candidate.any():
        return []
    changed_indices, reverted_candidates = evaluator.revert_each_dimension(candidate)
    chosen = evaluator.evaluate(candidate[None]).prediction
    reverted = evaluator.evaluate(reverted_candidates).prediction
    gains_s = (reverted.runtime_s - chosen.runtime_s).round(1).tolist()
    gains_gb_s = (reverted.memory_gb_s - chosen.memory_gb_s).round(1).tolist()
    dimensions = list(evaluator.space.dimensions.values())
    reasons = []
    for index, gain_s, gain_gb_s in zip(changed_indices, gains_s, gains_gb_s, strict=True):
        changes, effect, evidence = describe_changes(dimensions[index][candidate[index]])
        reasons.append(Reason(changes, gain_s, gain_gb_s, effect, evidence))
    return sorted(reasons, key=lambda reason: -reason.predicted_gain_s)
