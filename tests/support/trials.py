"""Builds trials from job runs."""

import itertools

from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.proposal import Purpose, SettingsProposal

_numbers = itertools.count(1)


def build_trial(runs, proposal=None, changes=None, **fields):
    """Return a successful trial of `runs`, with `proposal`, or else with `changes`."""
    if proposal is None:
        proposal = SettingsProposal(Purpose.TRIAL, changes) if changes else SettingsProposal()
    fields = {"id": f"{next(_numbers):016x}", "state": TrialState.SUCCEEDED, **fields}
    return Trial(proposal=proposal, **fields).attach_runs(runs)
