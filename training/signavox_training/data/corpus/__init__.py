"""The corpus of signed dialogues (the paper's SignaVox-U)."""
