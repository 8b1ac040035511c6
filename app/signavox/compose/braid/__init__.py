"""BRAID: coarticulation of isolated signs into continuous signing."""
