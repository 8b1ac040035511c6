"""Adds the starter's streaming recognizers to an exported bundle, or removes them from it."""

import filecmp
import shutil
from pathlib import Path

from signavox.models.recognizer.manifest import RECOGNIZERS_FILE, list_recognizers
from signavox_starter import BUNDLE_DIR


def copy_starter_recognizers(directory: Path) -> None:
    """Copy them to `directory`, unless it already has recognizers."""
    if (directory / RECOGNIZERS_FILE).exists():
        return
    # The manifest is last, so an interrupted copy is repeated by the next export.
    for file_name in [*_list_starter_files(), RECOGNIZERS_FILE]:
        shutil.copyfile(BUNDLE_DIR / file_name, directory / file_name)


def remove_starter_recognizers(directory: Path) -> None:
    """Delete a copy of them from `directory`. Recognizers that the trainer built are kept."""
    manifest_path = directory / RECOGNIZERS_FILE
    # Every bundle without recognizers depends on those in `BUNDLE_DIR`.
    if not manifest_path.exists() or directory.samefile(BUNDLE_DIR):
        return
    if filecmp.cmp(manifest_path, BUNDLE_DIR / RECOGNIZERS_FILE, shallow=False):
        for file_name in [RECOGNIZERS_FILE, *_list_starter_files()]:
            (directory / file_name).unlink(missing_ok=True)


def _list_starter_files() -> list[str]:
    return [name for metadata in list_recognizers(BUNDLE_DIR) for name in metadata.file_names]
