"""Double DQN with action masks, for any torch module."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from policies.environment import Array, Environment, ObservationBatch, Transitions
from policies.exploration import select_epsilon_greedy
from policies.optimizers import Adam, Sgd
from policies.replay import ReplayBuffer


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of a `Learner`."""

    discount: float = 0.9
    learning_rate: float = 2e-3
    batch_size: int = 128
    replay_size: int = 50_000
    target_update_interval: int = 25  # updates between copies to the target network
    max_grad_norm: float = 10.0
    learning_starts: int = 1  # transitions in the replay memory before `learn` updates
    use_sgd: bool = False  # SGD on the squared error, as in early papers; else Adam on Huber loss


def build_mlp(widths: Sequence[int], seed: int) -> nn.Module:
    """Return a ReLU multilayer perceptron. `widths` includes those of the input and the output."""
    layers: list[nn.Module] = []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for fan_in, fan_out in pairwise(widths):
            layers += [nn.Linear(fan_in, fan_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def get_weights(network: nn.Module) -> dict[str, Array]:
    """Return the weights of `network` as arrays that share its memory."""
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def set_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


class Learner:
    """Trains `network` in place. It maps a batch of observations to each action's Q value."""

    def __init__(self, network: nn.Module, hyperparameters: Hyperparameters, seed: int) -> None:
        self.network = network
        self.target = copy.deepcopy(network)
        self.replay = ReplayBuffer(hyperparameters.replay_size)
        self.learning_rate = hyperparameters.learning_rate  # A caller may change it at any time.
        self._hyperparameters = hyperparameters
        trainable = [weight for weight in network.parameters() if weight.requires_grad]
        self._optimizer = Sgd(trainable) if hyperparameters.use_sgd else Adam(trainable)
        self._loss = nn.MSELoss() if hyperparameters.use_sgd else nn.SmoothL1Loss()
        self._rng = np.random.default_rng(seed)
        self._update_count = 0

    def act(self, batch: ObservationBatch, epsilon: float = 0.0) -> Array:
        """Return an epsilon-greedy action for each row of `batch`."""
        with torch.no_grad():
            q_values = self.network(torch.from_numpy(batch.observations)).numpy()
        return select_epsilon_greedy(q_values, batch.masks, epsilon, self._rng)

    def update(self, transitions: Transitions) -> None:
        """Take one gradient step towards the TD targets of `transitions`."""
        observations, actions, rewards, next_observations, next_masks, ended = map(
            torch.from_numpy, transitions
        )
        with torch.no_grad():
            # The online network selects the next action and the target network evaluates it. One
            # network for both would overestimate.
            allowed_q_values = self.network(next_observations).masked_fill(~next_masks, -torch.inf)
            next_actions = allowed_q_values.argmax(1, keepdim=True)
            next_values = self.target(next_observations).gather(1, next_actions)[:, 0]
            next_values = next_values.masked_fill(ended, 0)
            td_target = rewards.float() + self._hyperparameters.discount * next_values
        q_values = self.network(observations).gather(1, actions[:, None])[:, 0]
        self.apply_gradient_step(q_values, td_target)

    def update_from_replay(self) -> None:
        self.update(self.replay.sample(self._hyperparameters.batch_size, self._rng))

    def apply_gradient_step(self, q_values: torch.Tensor, td_target: torch.Tensor) -> None:
        """Move `q_values`, an output of the network, towards a `td_target` from the caller."""
        weights = self._optimizer.weights
        self.network.zero_grad()
        self._loss(q_values, td_target).backward()
        if self._hyperparameters.max_grad_norm < torch.inf:
            nn.utils.clip_grad_norm_(weights, self._hyperparameters.max_grad_norm)
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights
        ]
        with torch.no_grad():
            self._optimizer.step(gradients, self.learning_rate)
        self._update_count += 1
        if self._update_count % self._hyperparameters.target_update_interval == 0:
            self.target.load_state_dict(self.network.state_dict())

    def learn(self, environment: Environment, epsilons: Sequence[float] | Array) -> None:
        """Take one step of `environment` and one update for each of `epsilons`."""
        for epsilon in epsilons:
            self.replay.add(environment.step(self.act(environment.observe(), epsilon)))
            if len(self.replay) >= self._hyperparameters.learning_starts:
                self.update_from_replay()
