"""The starter translation memory. Its pairs are model-written and not reviewed by signers."""

from pathlib import Path

TRANSLATION_MEMORY_PATH = Path(__file__).parent / "pairs.jsonl"
