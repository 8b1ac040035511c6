"""Wire formats: WebSocket messages and REST schemas."""
