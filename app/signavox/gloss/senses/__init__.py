"""The trained word-sense model: its features, its inventory and its scores."""
