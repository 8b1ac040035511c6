"""Word lists derived from WordNet by `tools.english_models.wordnet`."""

import json
from functools import cache

from signavox_starter import ENGLISH_DIR


@cache
def _load_word_lists() -> dict[str, frozenset[str]]:
    tables = json.loads((ENGLISH_DIR / "wordnet.json").read_bytes())
    return {name: frozenset(words) for name, words in tables.items()}


def get_word_list(name: str) -> frozenset[str]:
    """Return the lemmas of the list `name`, or none if it does not exist.

    `POS_idioms` are non-compositional phrases. `mainly_verbs` and `mainly_adjectives` most often
    have that part of speech. `mainly_names` are rare words that also name a
    location. `persons` and `animals` denote one in their first sense.
    """
    return _load_word_lists().get(name, frozenset())
