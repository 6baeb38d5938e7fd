"""The search strategy for MapReduce jobs."""

from pathlib import Path

from tuner.engines.mapreduce.features import (
    CHECKPOINT_FORMAT,
    DIMENSION_PARAMETERS,
    MapReduceFeatureEncoder,
)
from tuner.search.agent_spec import AgentSpec
from tuner.search.hybrid import HybridSearch
from tuner.tuning.search_strategy import SearchStrategy

AGENT_SPEC = AgentSpec(
    checkpoint_format=CHECKPOINT_FORMAT,
    shipped_checkpoint=Path(__file__).with_name("agent.safetensors"),
    dimension_count=len(DIMENSION_PARAMETERS),
    create_encoder=MapReduceFeatureEncoder,
)


def create_search_strategy() -> SearchStrategy:
    """Return the search of `tune`, `advise` and the daemon. Each search reads the checkpoint."""
    return HybridSearch(AGENT_SPEC)
