"""Exporters of the files in `signavox_starter/english`, whose README.md has the commands."""
