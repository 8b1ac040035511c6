"""English-to-gloss translation."""
