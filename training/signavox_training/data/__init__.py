"""Training data: recordings, dialogues, corpora and augmentation."""
