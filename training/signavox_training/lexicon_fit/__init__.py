"""Fitting of written signs to recordings: `signavox-train fit-signs`."""
