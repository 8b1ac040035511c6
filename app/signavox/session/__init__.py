"""The gateway side of a conversation: state, turn detection, streaming and storage."""
