"""SGD and Adam, without `torch.optim.Optimizer`.

Constructing a subclass of that imports `torch._dynamo`, which adds 1.5 to 2 s to each command that
trains. The Adam update itself is torch's.
"""

from collections.abc import Iterable

import torch
from torch.optim.adam import adam


class Sgd:
    """Stochastic gradient descent without momentum."""

    def __init__(self, weights: Iterable[torch.Tensor]) -> None:
        self.weights = list(weights)

    def step(self, gradients: list[torch.Tensor], learning_rate: float) -> None:
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.sub_(gradient, alpha=learning_rate)


class Adam:
    """Adam with the default hyperparameters of `torch.optim.Adam`."""

    def __init__(self, weights: Iterable[torch.Tensor]) -> None:
        self.weights = list(weights)
        self._first_moments = [torch.zeros_like(weight) for weight in self.weights]
        self._second_moments = [torch.zeros_like(weight) for weight in self.weights]
        self._step_counts = [torch.zeros(()) for _ in self.weights]

    def step(self, gradients: list[torch.Tensor], learning_rate: float) -> None:
        adam(
            params=self.weights,
            grads=gradients,
            exp_avgs=self._first_moments,
            exp_avg_sqs=self._second_moments,
            max_exp_avg_sqs=[],
            state_steps=self._step_counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )
