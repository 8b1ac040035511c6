"""The worker side of a conversation: the worker protocol, scheduling and admission control."""
