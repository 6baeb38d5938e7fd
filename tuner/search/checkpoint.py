"""The agent's file: the one that `mrtune train` wrote, or else the one that is shipped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from connectors.local.files import path_exists, write_atomically
from connectors.local.state_directory import get_state_directory
from policies.weights import WeightsError, read_weights, serialize_weights
from simulator.errors import ConfigurationError
from tuner.search.agent_spec import AgentSpec
from tuner.search.q_network import ObservationLayout, QNetwork


class Checkpoint(NamedTuple):
    network: QNetwork
    notes: Mapping[str, Any]  # JSON


def get_user_checkpoint_path(spec: AgentSpec) -> Path:
    return get_state_directory() / spec.shipped_checkpoint.name


def load_checkpoint(
    spec: AgentSpec, path: Path, layout: ObservationLayout, hint: str = ""
) -> Checkpoint:
    """Read `path`. Raise ConfigurationError with `hint` unless it fits `spec` and `layout`."""
    try:
        weights, notes = read_weights(path, spec.checkpoint_format)
    except WeightsError as error:
        raise ConfigurationError(f"{path} {error}", hint) from None
    network = QNetwork(weights)
    if not network.accepts_layout(layout):
        raise ConfigurationError(f"{path} holds a network of another shape", hint)
    return Checkpoint(network, notes)


def load_pretrained_network(spec: AgentSpec, layout: ObservationLayout) -> QNetwork:
    """Return the user's network if the state directory has one, or else the shipped one."""
    path = get_user_checkpoint_path(spec)
    hint = "Replace it with `mrtune train`, or delete it to use the shipped agent."
    if not path_exists(path):
        path = spec.shipped_checkpoint
        hint = "Reinstall mrtune, or train another agent with `mrtune train`."
    return load_checkpoint(spec, path, layout, hint).network


def save_checkpoint(spec: AgentSpec, path: Path, checkpoint: Checkpoint) -> None:
    data = serialize_weights(checkpoint.network.weights, spec.checkpoint_format, checkpoint.notes)
    try:
        write_atomically(path, data)
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from None
