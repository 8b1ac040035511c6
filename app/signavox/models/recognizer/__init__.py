"""The sign recognizer."""
