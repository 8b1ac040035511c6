"""Trained English models, run in NumPy: a tagger, a dependency parser and word vectors."""
