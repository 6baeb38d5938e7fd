"""The file format of a network's weights: safetensors and JSON, which load without running code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
import xxhash

from policies.environment import Array


class WeightsError(Exception):
    """A file of weights cannot be used. The message reads as a sentence after the file's path."""


def _compute_checksum(weights: Mapping[str, Array]) -> str:
    return xxhash.xxh64_hexdigest(b"".join(weights[name].tobytes() for name in sorted(weights)))


def serialize_weights(
    weights: Mapping[str, Array], signature: str, notes: Mapping[str, Any]
) -> bytes:
    """Return the content of a file that holds `weights` and the JSON object `notes`.

    `signature` identifies the meaning of the network's inputs and outputs.
    """
    metadata = {"made_for": signature, "checksum": _compute_checksum(weights), "notes": notes}
    return safetensors.numpy.save(dict(weights), {"about": json.dumps(metadata)})


def read_weights(path: Path, signature: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the weights and the notes in `path`.

    Raise WeightsError if the file is unreadable or corrupt, or has another `signature`.
    """
    try:
        # Python opens it first, because safetensors reports the wrong errno.
        with path.open("rb"), safetensors.safe_open(path, "numpy") as file:
            metadata = json.loads(file.metadata()["about"])
            if metadata["made_for"] != signature:
                raise WeightsError("was trained on the features of another version")
            weights = {name: file.get_tensor(name) for name in file.offset_keys()}
        if metadata["checksum"] != _compute_checksum(weights):
            raise WeightsError("is corrupt: its checksum is wrong")
        return weights, dict(metadata["notes"])
    except OSError as error:
        raise WeightsError(f"cannot be read: {error.strerror or error}") from None
    except safetensors.SafetensorError, ValueError, KeyError, TypeError:
        raise WeightsError("is corrupt, or is not a model file") from None
