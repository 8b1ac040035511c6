"""The HTTP and WebSocket interface: routes, authentication, logging and process lifecycle."""
