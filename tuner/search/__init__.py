"""Search strategies over a simulated search space, and the DQN."""
