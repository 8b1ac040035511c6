"""The licenses that a lexicon passes on to the corpora and models that are made from it."""

from pathlib import Path

from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import RecordedEntry
from signavox.licenses import UNSTATED_LICENSE
from signavox_starter import LEXICON_DIR

STARTER_LICENSE = "Apache-2.0"


def list_added_sign_licenses(
    lexicon: Lexicon, written_license: str = UNSTATED_LICENSE
) -> list[str]:
    """Return the distinct licenses of the signs in `lexicon` that are not the starter's.

    Notation files store no license, so their signs have `written_license`.
    """
    licenses = set()
    for entry in lexicon.entries.values():
        if isinstance(entry, RecordedEntry):
            store, sign_index = entry.store, entry.sign_index
            for take_index in range(store.signs[sign_index][-1]):
                licenses.add(store.read_take(sign_index, take_index).source.licence)
        elif not Path(entry.source_location).is_relative_to(LEXICON_DIR):
            licenses.add(written_license)
    return sorted(licenses)
