"""Training the streaming sign recognizer."""
