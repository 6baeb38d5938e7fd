"""Pre-training, and `mrtune train`."""

from dataclasses import replace
from inspect import signature

import numpy as np
import pytest
import torch

from policies.weights import read_weights
from simulator.errors import ConfigurationError
from tuner.cli.commands.train import train
from tuner.engines.mapreduce.search import AGENT_SPEC
from tuner.engines.mapreduce.training_problems import draw_problem
from tuner.search import pretraining
from tuner.search.checkpoint import get_user_checkpoint_path
from tuner.search.dqn import DqnRollout, DqnSearch
from tuner.search.pretraining import pretrain_network
from tuner.search.q_network import initialize_network
from tuner.search.training import QNetworkTrainer


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(pretraining, "EPISODES_PER_ROUND", 2)
    monkeypatch.setattr(pretraining, "LEARNING_STARTS_EPISODE", 0)
    monkeypatch.setattr(pretraining, "ACTIONS_PER_STEP", (4, 8))


@pytest.fixture(scope="module")
def evaluator():
    return draw_problem(np.random.default_rng(0))


def train_two_rounds(path, seed, report_progress=print):
    """Return the trained weights."""
    pretrain_network(AGENT_SPEC, draw_problem, path, 2, seed, report_progress)
    return read_weights(path, AGENT_SPEC.checkpoint_format)[0]


def count_equal_arrays(weights, other_weights):
    return sum(np.array_equal(array, other_weights[name]) for name, array in weights.items())


def interrupt_second_round(message):
    if message.startswith("Round 2"):
        raise KeyboardInterrupt


def test_training_changes_every_array_and_depends_on_the_seed(tmp_path, evaluator):
    layout = DqnRollout(AGENT_SPEC, evaluator).episode.compute_layout()
    weights = train_two_rounds(tmp_path / "first", seed=7)
    assert count_equal_arrays(weights, initialize_network(layout, 7).weights) == 0
    assert count_equal_arrays(weights, train_two_rounds(tmp_path / "second", seed=8)) == 0


def test_a_resumed_training_gives_the_weights_of_an_uninterrupted_one(tmp_path):
    expected = train_two_rounds(tmp_path / "uninterrupted", seed=7)
    path = tmp_path / "resumed"
    with pytest.raises(KeyboardInterrupt):
        train_two_rounds(path, 7, interrupt_second_round)
    assert not path.exists()
    messages = []
    np.testing.assert_equal(train_two_rounds(path, 7, messages.append), expected)
    assert messages == ["Resuming after round 1.", "Round 2 of 2: 2 simulated commands"]
    assert {file.name for file in tmp_path.iterdir()} == {"uninterrupted", "resumed"}


def test_a_training_with_another_seed_does_not_resume(tmp_path):
    path = tmp_path / "agent"
    with pytest.raises(KeyboardInterrupt):
        train_two_rounds(path, 7, interrupt_second_round)
    np.testing.assert_equal(train_two_rounds(path, 8), train_two_rounds(tmp_path / "new", 8))


def test_torch_and_numpy_compute_the_same_q_values(evaluator):
    rollout = DqnRollout(AGENT_SPEC, evaluator)
    observations = rollout.episode.step(rollout.network.compute_q_values, 8).next_observations
    tensor = QNetworkTrainer(rollout.network).learner.network(torch.from_numpy(observations))
    expected = rollout.network.compute_q_values(observations)
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=1e-4, atol=1e-12)


class MinimalEncoder:
    """The features of an engine other than MapReduce."""

    def __init__(self, evaluator):
        self.dimension_ids = np.arange(len(evaluator.space.sizes))
        self._value_indices = evaluator.space.action_value_index

    def encode_states(self, candidates, evaluation):
        return evaluation.cost[:, None]

    def encode_actions(self, candidates):
        return np.tile(self._value_indices, (len(candidates), 1, 1))


def test_another_engine_trains_and_searches_with_its_own_features(tmp_path, evaluator):
    spec = replace(
        AGENT_SPEC,
        checkpoint_format="minimal",
        shipped_checkpoint=tmp_path / "minimal.safetensors",
        dimension_count=30,
        create_encoder=MinimalEncoder,
    )
    pretrain_network(spec, draw_problem, get_user_checkpoint_path(spec), 1, 0, print)
    assert len(DqnSearch(spec).find_candidates(evaluator)) > 1
    assert not get_user_checkpoint_path(AGENT_SPEC).exists()


def test_train_writes_the_agent_that_searches_then_use(evaluator, capsys):
    train(rounds=1, seed=3)
    path = get_user_checkpoint_path(AGENT_SPEC)
    assert capsys.readouterr().out == f"Saved the agent in {path}\n"
    trained_weights = read_weights(path, AGENT_SPEC.checkpoint_format)[0]
    np.testing.assert_equal(DqnRollout(AGENT_SPEC, evaluator).network.weights, trained_weights)


def test_an_unwritable_output_is_refused_before_any_training(tmp_path, capsys):
    with pytest.raises(ConfigurationError, match=r"cannot write .*missing"):
        train(output=tmp_path / "missing/agent")
    assert "Round" not in capsys.readouterr().err


def test_the_shipped_agent_records_the_default_options_of_train():
    notes = read_weights(AGENT_SPEC.shipped_checkpoint, AGENT_SPEC.checkpoint_format)[1]
    options = signature(train).parameters
    assert notes["plan"] == {"rounds": options["rounds"].default, "seed": options["seed"].default}
