"""What is particular to each execution engine, behind the interface of tuner.tuning."""
