"""The importer that builds a lexicon from recordings (the paper's SignaVox-W)."""
