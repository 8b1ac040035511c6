"""The generic cell rate algorithm, for limits that are stated per minute."""

RATE_WINDOW_SECONDS = 60


class Gcra:
    """Allows `max_per_minute` events in a burst, and then at a uniform rate.

    The caller stores a theoretical arrival time for each client. It is 0 for a new client.
    """

    def __init__(self, max_per_minute: int) -> None:
        self.emission_interval = RATE_WINDOW_SECONDS / max_per_minute

    def compute_retry_after(self, arrival_time: float, now: float) -> float:
        """Return the seconds until an event is allowed, or 0 if it is allowed `now`."""
        backlog_seconds = max(arrival_time - now, 0)
        return max(backlog_seconds + self.emission_interval - RATE_WINDOW_SECONDS, 0)

    def add_events(self, arrival_time: float, now: float, event_count: int = 1) -> float:
        """Return the theoretical arrival time after `event_count` events at `now`."""
        return max(arrival_time, now) + event_count * self.emission_interval
