"""Errors for the optional libraries that only some commands need."""

from collections.abc import Iterator
from contextlib import contextmanager

from simulator.errors import MissingProgramError


@contextmanager
def require_networks_extra() -> Iterator[None]:
    """Convert a failed import in the block to an error that names the `networks` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingProgramError(
            f"this command needs the extra mrtune[networks] ({error.name} is not installed)",
            "In mrtune's checkout, run pip install '.[networks]'",
        ) from error
