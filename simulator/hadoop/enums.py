"""`enum.StrEnum` for modules that also run on Python 3.9, which lacks it."""

from enum import Enum


class StrEnum(str, Enum):
    """An enum whose members compare, format and serialize as their string values."""

    __str__ = str.__str__
