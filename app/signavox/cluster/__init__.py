"""The Redis implementations of the worker transport, session store and rate limit counters."""
