"""Paths of the packaged data: model bundle, written lexicon, dialogues and English models."""

from pathlib import Path

BUNDLE_DIR = Path(__file__).parent / "bundle"
LEXICON_DIR = Path(__file__).parent / "lexicon"
DIALOGUES_DIR = Path(__file__).parent / "dialogues"
ENGLISH_DIR = Path(__file__).parent / "english"
