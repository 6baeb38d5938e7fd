"""Pre-training: one network learns from thousands of simulated commands and clusters."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from connectors.local.files import path_exists
from policies.dqn import Hyperparameters
from policies.environment import Array
from tuner.search.agent_spec import AgentSpec
from tuner.search.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from tuner.search.dqn_episode import DISCOUNT, SearchEpisode
from tuner.search.q_network import QNetwork, initialize_network
from tuner.search.training import QNetworkTrainer
from tuner.tuning.evaluator import CandidateEvaluator

# Returns a random command of one engine, whose search space has at least one dimension.
ProblemGenerator = Callable[[np.random.Generator], CandidateEvaluator]

# The first word of a seed, so that benchmarks draw no command that training drew.
TRAINING_STREAM = 0
BENCHMARK_STREAM = 1

EPISODES_PER_ROUND = 500
ACTIONS_PER_STEP = (4, 4, 6, 6, 8, 8, 12, 16, 20, 24, 24, 28, 32, 32)
UPDATES_PER_EPISODE = 4
LEARNING_STARTS_EPISODE = 60  # Earlier episodes of a round only fill the replay memory.
WARMUP_EPISODE_COUNT = 10  # Each round's Adam starts with no gradient statistics.
INITIAL_LEARNING_RATE = 1.5e-3  # It decays linearly to 0 over all rounds.
HYPERPARAMETERS = Hyperparameters(
    DISCOUNT, batch_size=256, replay_size=120_000, target_update_interval=100
)


def pretrain_network(
    spec: AgentSpec,
    draw_problem: ProblemGenerator,
    output_path: Path,
    round_count: int,
    seed: int,
    report_progress: Callable[[str], None],
) -> None:
    """Train a new network, and write it to `output_path` when the last round ends.

    Until then the weights are in `output_path` plus `.unfinished`, which no search reads. A call
    with the same `round_count` and `seed` resumes from that file.
    """
    unfinished_path = output_path.with_name(f"{output_path.name}.unfinished")
    plan = {"rounds": round_count, "seed": seed}
    evaluator = draw_problem(np.random.default_rng([TRAINING_STREAM, seed]))
    layout = SearchEpisode(spec, evaluator, evaluator.space.origin[None]).compute_layout()
    network = initialize_network(layout, seed)
    first_round = 0
    if path_exists(unfinished_path):
        hint = "Delete it, and run `mrtune train` again."
        unfinished = load_checkpoint(spec, unfinished_path, layout, hint)
        if unfinished.notes.get("plan") == plan:
            network = unfinished.network
            first_round = unfinished.notes.get("done", 0)
            report_progress(f"Resuming after round {first_round}.")
    for round_index in range(first_round, round_count):
        notes = {"plan": plan, "done": round_index}
        save_checkpoint(spec, unfinished_path, Checkpoint(network, notes))
        report_progress(
            f"Round {round_index + 1} of {round_count}: {EPISODES_PER_ROUND} simulated commands"
        )
        rng = np.random.default_rng([TRAINING_STREAM, seed, round_index])
        evaluators = [draw_problem(rng) for _ in range(EPISODES_PER_ROUND)]
        network = _train_round(spec, network, evaluators, rng, round_index, round_count)
    save_checkpoint(spec, output_path, Checkpoint(network, {"plan": plan}))
    unfinished_path.unlink()


def _train_round(
    spec: AgentSpec,
    network: QNetwork,
    evaluators: list[CandidateEvaluator],
    rng: np.random.Generator,
    round_index: int,
    round_count: int,
) -> QNetwork:
    """Return `network` after one episode on each of `evaluators`.

    Only the weights carry over between rounds, so a resumed training equals an uninterrupted one.
    """
    trainer = QNetworkTrainer(network, HYPERPARAMETERS, int(rng.integers(2**32)))
    max_action_count = max(len(evaluator.space.action_value_index) for evaluator in evaluators)
    for index, evaluator in enumerate(evaluators):
        temperature = rng.uniform(0.1, 1)
        compute_q_values = partial(_compute_noisy_q_values, trainer.network, rng, temperature)
        episode = SearchEpisode(spec, evaluator, evaluator.space.origin[None], max_action_count)
        for action_count in ACTIONS_PER_STEP:
            if transitions := episode.step(compute_q_values, action_count):
                trainer.add_transitions(transitions)
        if index >= LEARNING_STARTS_EPISODE:
            warmup = min((index + 1 - LEARNING_STARTS_EPISODE) / WARMUP_EPISODE_COUNT, 1)
            remaining_share = 1 - (round_index + index / len(evaluators)) / round_count
            trainer.learner.learning_rate = INITIAL_LEARNING_RATE * warmup * remaining_share
            for _ in range(UPDATES_PER_EPISODE):
                trainer.update_network()
    return trainer.network


def _compute_noisy_q_values(
    network: QNetwork, rng: np.random.Generator, temperature: float, observations: Array
) -> Array:
    """Add Gumbel noise to the log Q values: any action may rank first, better ones more often."""
    q_values = network.compute_q_values(observations)
    return np.asarray(q_values * np.exp(temperature * rng.gumbel(size=q_values.shape)))
