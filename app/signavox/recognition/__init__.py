"""Sign recognition from landmarks, against the lexicon that is being served."""
