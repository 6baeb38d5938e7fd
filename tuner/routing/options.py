"""The choices of `--mode` and `--reward`. The command line imports them without torch."""

from enum import StrEnum


class Mode(StrEnum):
    CENTRALIZED = "centralized"
    DISTRIBUTED = "distributed"


class RewardName(StrEnum):
    CORRECTED = "corrected"
    PUBLISHED = "published"
