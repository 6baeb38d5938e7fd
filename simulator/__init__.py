"""Hadoop's facts, and the simulators of MapReduce, flow tables and routing."""
