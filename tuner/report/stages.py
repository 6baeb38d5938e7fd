"""Matches the applications of two runs of a command, so that a stage is compared with itself."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from tuner.report.templating import shorten_name
from tuner.tuning.descriptions.run_details import RunDetails


@dataclass(frozen=True)
class Stage:
    """One stage of a command, with its application in each run that has it."""

    number: int
    before: RunDetails | None
    after: RunDetails | None

    @property
    def applications(self) -> dict[str, RunDetails]:
        """The applications by series name: "before", "after" or both."""
        applications = {"before": self.before, "after": self.after}
        return {series: details for series, details in applications.items() if details}

    def format_label(self, max_length: int = 90) -> str:
        name = next(iter(self.applications.values())).name
        return f"{self.number}. {shorten_name(name, max_length)}"


def match_stages(before: Sequence[RunDetails], after: Sequence[RunDetails]) -> list[Stage]:
    """Return the stages of `before` in order, then those that only `after` has.

    Position alone identifies nothing: a script may skip a stage, or submit two concurrently.
    Applications match if their signatures are equal; first those whose names are equal too.
    """
    match_keys: list[Callable[[RunDetails], Hashable]] = [
        lambda details: (details.signature, details.name),
        lambda details: details.signature,
    ]
    unmatched = dict(enumerate(after))
    matches: dict[int, RunDetails] = {}
    for get_key in match_keys:
        for before_index, details in enumerate(before):
            if before_index in matches:
                continue
            for after_index, other in unmatched.items():
                if get_key(other) == get_key(details):
                    matches[before_index] = unmatched.pop(after_index)
                    break
    pairs: list[tuple[RunDetails | None, RunDetails | None]] = [
        *((details, matches.get(index)) for index, details in enumerate(before)),
        *((None, details) for details in unmatched.values()),
    ]
    return [Stage(number, *pair) for number, pair in enumerate(pairs, 1)]
