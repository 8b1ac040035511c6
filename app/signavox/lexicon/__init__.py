"""Sign notation, synthesis, recordings, lookup, fingerspelling, numbers and gloss conventions."""
