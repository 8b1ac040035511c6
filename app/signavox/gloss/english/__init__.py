"""Rule-based gloss-to-English translation. See docs/translation.md#gloss-to-english."""
