"""One episode of the DQN. An action sets one dimension of any candidate evaluated so far.

The simulator evaluates the resulting candidate, and the reward is its gain over the best so far.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from policies.environment import Array, ObservationBatch, Transitions
from tuner.search.agent_spec import AgentSpec
from tuner.search.q_network import ObservationLayout
from tuner.tuning.evaluator import CandidateEvaluator

DISCOUNT = 0.2  # Actions can be taken in any order, so the large gains should come first.
REWARD_SCALE = 0.01  # the gain at which the reward turns from linear to logarithmic
MIN_RECORDED_GAIN = -0.1  # also the gain recorded for a candidate that the guard rejects
REVISITED_CANDIDATE_COUNT = 8  # whose Q values a step computes again, beside the new and the best
SAME_DIMENSION_PENALTY = 1.0  # on a log Q value, for each action of its dimension in the same step


def compute_reward(gain: Array) -> Array:
    """Compress `gain`, a fall in cost, so that the network learns both small and large gains."""
    return np.asarray(np.arcsinh(gain / REWARD_SCALE))


class SearchEpisode:
    """The candidates that a search has evaluated, and the outcome of each action so far."""

    def __init__(
        self,
        spec: AgentSpec,
        evaluator: CandidateEvaluator,
        start_candidates: Array,
        padded_action_count: int | None = None,
    ) -> None:
        """Evaluate `start_candidates`.

        Observations are padded to `padded_action_count` actions, so that episodes with different
        search spaces can share one replay memory.
        """
        self._evaluator = evaluator
        self._space = evaluator.space
        self._encoder = spec.create_encoder(evaluator)
        self._dimension_count = spec.dimension_count
        self._action_count = len(self._space.action_value_index)
        self._padded_action_count = padded_action_count or self._action_count
        self._visited: set[bytes] = set()

        # One row for each evaluated candidate, in the order of evaluation.
        self.candidates = start_candidates[:0]
        self.usable_costs = np.zeros(0)
        self._costs = np.zeros(0)
        self._is_safe = np.zeros(0, bool)
        self._state_features: list[Array] = []
        self._max_log_q_values = np.zeros(0)  # infinite until they are first computed
        self._is_untried = np.zeros((0, self._action_count), bool)

        # One entry for each action, from whichever candidate it was taken.
        self._visit_counts = np.zeros(self._action_count)
        self._last_rewards = np.zeros(self._action_count)
        self._best_costs_at_last_visit = np.zeros(self._action_count)

        self.add_candidates(start_candidates)

    @property
    def _best_row(self) -> int:
        return int(self.usable_costs.argmin())

    def compute_layout(self) -> ObservationLayout:
        """Return the layout of this episode's observations."""
        rows = np.array([0])
        return ObservationLayout(
            state_feature_count=self._build_state_features(rows).shape[1],
            action_feature_count=self._build_action_features(rows).shape[1],
            dimension_count=self._dimension_count,
        )

    def get_best_candidates(self, max_count: int) -> Array:
        """Return the usable candidates of distinct costs, best first, or else the baseline."""
        costs, rows = np.unique(self.usable_costs, return_index=True)
        rows = rows[np.isfinite(costs)][:max_count]
        return np.asarray(self.candidates[rows] if len(rows) else self._space.origin[None])

    def add_candidates(self, candidates: Array) -> Array:
        """Evaluate `candidates`, and return their rows in `self.candidates`."""
        evaluation = self._evaluator.evaluate(candidates)
        rows = len(self.candidates) + np.arange(len(candidates))
        is_untried = candidates[:, self._space.action_dimension] != self._space.action_value_index
        self._visited.update(candidate.tobytes() for candidate in candidates)
        self._state_features.extend(self._encoder.encode_states(candidates, evaluation))
        self.candidates = np.vstack([self.candidates, candidates])
        self.usable_costs = np.append(self.usable_costs, evaluation.usable_cost)
        self._costs = np.append(self._costs, evaluation.cost)
        self._is_safe = np.append(self._is_safe, evaluation.safe)
        self._max_log_q_values = np.append(self._max_log_q_values, np.full(len(rows), np.inf))
        self._is_untried = np.vstack([self._is_untried, is_untried])
        return rows

    def step(
        self, compute_q_values: Callable[[Array], Array], action_count: int
    ) -> Transitions | None:
        """Take the `action_count` actions of highest Q value that lead to new candidates.

        Return their transitions, or None if the most promising candidates have no such action.
        """
        self._max_log_q_values[self._best_row] = np.inf
        self._max_log_q_values[~self._is_untried.any(axis=1)] = -np.inf
        row_count = REVISITED_CANDIDATE_COUNT + np.isposinf(self._max_log_q_values).sum()
        rows = np.argsort(-self._max_log_q_values, kind="stable")[:row_count]
        observations = self._build_observations(rows).observations
        log_q_values = np.log(compute_q_values(observations)[:, : self._action_count] + 1e-12)
        log_q_values[~self._is_untried[rows]] = -np.inf
        self._max_log_q_values[rows] = log_q_values.max(axis=1)
        selected = list(islice(self._select_actions(rows, log_q_values), action_count))
        if not selected:
            return None
        indices, actions = np.transpose(selected)
        return self._take_actions(rows[indices], observations[indices], actions)

    def follow_observed_path(self, end: Array, observed_gain: float) -> Transitions:
        """Return the transitions from the only start candidate to `end`, one dimension at a time.

        Their simulated gains are shifted equally, so that they sum to `observed_gain`.
        """
        steps = []
        for action in self._space.get_actions_between(self.candidates[0], end):
            last_row = np.array([len(self.candidates) - 1])
            observations = self._build_observations(last_row).observations
            steps.append(self._take_actions(last_row, observations, action[None]))
        gains = -np.diff(self._costs)
        gains += (observed_gain - gains.sum()) / len(gains)
        path = Transitions(*(np.concatenate(column) for column in zip(*steps, strict=True)))
        return path._replace(rewards=compute_reward(gains))

    def _select_actions(self, rows: Array, log_q_values: Array) -> Iterator[tuple[int, int]]:
        """Yield an index into `rows` and an action that leads to a new candidate, best first."""
        action_dimensions = self._space.action_dimension
        while np.isfinite(log_q_values.max()):
            index, action = divmod(int(log_q_values.argmax()), self._action_count)
            log_q_values[index, action] = -np.inf
            self._is_untried[rows[index], action] = False
            parent = self.candidates[rows[[index]]]
            candidate_key = self._space.apply_actions(parent, np.array([action])).tobytes()
            if candidate_key not in self._visited:
                self._visited.add(candidate_key)
                # The actions of one dimension tend to fail together, so a step spreads its actions.
                is_same_dimension = action_dimensions == action_dimensions[action]
                log_q_values[:, is_same_dimension] -= SAME_DIMENSION_PENALTY
                yield index, action

    def _take_actions(self, rows: Array, observations: Array, actions: Array) -> Transitions:
        # The baseline's cost of 0 counts even if the guard rejects the baseline.
        best_cost = min(self.usable_costs.min(), 0)
        new_rows = self.add_candidates(self._space.apply_actions(self.candidates[rows], actions))
        gains = self._costs[rows] - self._costs[new_rows]
        gains = np.where(self._is_safe[new_rows], gains, MIN_RECORDED_GAIN)
        self._last_rewards[actions] = compute_reward(gains.clip(min=MIN_RECORDED_GAIN))
        self._best_costs_at_last_visit[actions] = best_cost
        self._visit_counts[actions] += 1
        rewards = compute_reward(np.maximum(best_cost - self.usable_costs[new_rows], 0))
        ended = np.zeros(len(new_rows), bool)
        next_observations, next_masks = self._build_observations(new_rows)
        return Transitions(observations, actions, rewards, next_observations, next_masks, ended)

    def _build_observations(self, rows: Array) -> ObservationBatch:
        """Return the observations and action masks of the candidates at `rows`."""
        action_features = self._build_action_features(rows).reshape(len(rows), -1)
        masks = np.zeros((len(rows), self._padded_action_count + 1), bool)
        masks[:, : self._action_count] = self._is_untried[rows]
        masks[:, -1] = True  # The action that stops is always allowed.
        observations = np.hstack([self._build_state_features(rows), action_features])
        return ObservationBatch(observations, masks)

    def _build_state_features(self, rows: Array) -> Array:
        """Return the engine's state features, then each candidate's relation to the best one."""
        best_row = self._best_row
        evaluation_count = len(self.candidates)
        differs_from_best = np.zeros((len(rows), self._dimension_count))
        differs_from_best[:, self._encoder.dimension_ids] = (
            self.candidates[rows] != self.candidates[best_row]
        )
        cost_gaps = compute_reward(self._costs[rows] - self._costs[best_row]) / 2
        columns = [
            np.array([self._state_features[row] for row in rows]),
            differs_from_best,
            cost_gaps,
            np.tanh(4 * cost_gaps),
            self._is_safe[rows],
            rows == best_row,
            differs_from_best.sum(axis=1) / 2,
            self._is_untried[rows].mean(axis=1),
            # The evaluations since this candidate or the best one, and since the best one.
            np.log1p(evaluation_count - np.maximum(rows, best_row)) / 3,
            np.full(len(rows), np.log1p(evaluation_count - best_row) / 3),
        ]
        return np.column_stack(columns).astype(np.float32)

    def _build_action_features(self, rows: Array) -> Array:
        """Return each action's dimension id, the engine's features, and its outcome so far."""
        space = self._space
        best_row = self._best_row
        gain_since_visit = compute_reward(self._best_costs_at_last_visit - self._costs[best_row])
        features = [
            self._encoder.dimension_ids[space.action_dimension],
            *self._encoder.encode_actions(self.candidates[rows]).swapaxes(0, 1),
            np.log1p(self._visit_counts),
            self._last_rewards / 2,
            np.where(self._visit_counts > 0, gain_since_visit / 2, 0),
            self.candidates[best_row, space.action_dimension] == space.action_value_index,
        ]
        matrix = np.zeros((len(rows), len(features), self._padded_action_count), np.float32)
        for index, feature in enumerate(features):
            matrix[:, index, : self._action_count] = feature
        return matrix
