"""What an engine supplies so that the DQN can search its settings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from policies.environment import Array
from tuner.tuning.evaluator import CandidateEvaluator, Evaluation


class FeatureEncoder(Protocol):
    """Describes one command's candidates by features that mean the same for every command."""

    # For each dimension of this command's search space, its index among all the engine's.
    dimension_ids: Array

    def encode_states(self, candidates: Array, evaluation: Evaluation) -> Array:
        """Return the state features, with shape (candidates, features)."""
        ...

    def encode_actions(self, candidates: Array) -> Array:
        """Return the action features, with shape (candidates, features, actions)."""
        ...


@dataclass(frozen=True)
class AgentSpec:
    """The features and the pre-trained weights of one engine's DQN."""

    # Identifies the order and meaning of the features. A checkpoint of another format is rejected.
    checkpoint_format: str
    # A file of the same name in the state directory overrides it, so names differ among engines.
    shipped_checkpoint: Path
    # The number of dimensions that the engine's search spaces can have.
    dimension_count: int
    create_encoder: Callable[[CandidateEvaluator], FeatureEncoder]
