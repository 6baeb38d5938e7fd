"""Gradient updates of the Q network. Importing this module imports torch, which takes seconds."""

import torch
from torch import nn

from policies.dqn import Hyperparameters, Learner
from policies.environment import Transitions
from tuner.search.dqn_episode import DISCOUNT
from tuner.search.q_network import QNetwork, run_forward_pass

FINE_TUNING = Hyperparameters(DISCOUNT, learning_rate=1e-4, batch_size=32, replay_size=1024)


class _TorchQNetwork(nn.Module):
    def __init__(self, network: QNetwork) -> None:
        super().__init__()
        self._names = sorted(network.weights)
        self._tensors = nn.ParameterList(torch.tensor(network.weights[n]) for n in self._names)

    def get_weights(self) -> dict[str, torch.Tensor]:
        return dict(zip(self._names, self._tensors, strict=True))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        q_values: torch.Tensor = run_forward_pass(
            self.get_weights(), observations, torch, torch.Tensor.detach
        )
        return q_values


class QNetworkTrainer:
    """Trains a copy of a network. `self.network` shares its memory, so it follows each update."""

    def __init__(
        self, network: QNetwork, hyperparameters: Hyperparameters = FINE_TUNING, seed: int = 0
    ) -> None:
        torch.set_num_threads(1)  # The network is too small to gain from more.
        module = _TorchQNetwork(network)
        self.learner = Learner(module, hyperparameters, seed)
        self.network = QNetwork(
            {name: tensor.detach().numpy() for name, tensor in module.get_weights().items()}
        )

    def add_transitions(self, transitions: Transitions) -> None:
        self.learner.replay.add(transitions)

    def update_network(self) -> None:
        """Take one gradient step on a batch from the replay memory."""
        self.learner.update_from_replay()
