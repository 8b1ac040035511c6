"""Training of the word-sense model."""
