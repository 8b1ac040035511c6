"""Signing that is timed to a subtitle file. See docs/subtitles.md."""
