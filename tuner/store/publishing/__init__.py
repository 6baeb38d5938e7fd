"""The published directory that `mrtune run` reads, and the pauses that empty it."""
