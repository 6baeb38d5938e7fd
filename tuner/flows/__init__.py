"""Flow table eviction learned by DQN, on a trace or on OpenFlow switches."""
