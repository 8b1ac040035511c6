"""The training loop, with checkpoints, metrics logging and data parallelism."""
