"""Reinforcement learning algorithms that know nothing of the systems that they learn."""
