"""Translation memory: bundled and user-supplied English-gloss pairs."""
