"""Which exchanges can answer a part of a turn, given the context and its signs."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from signavox.dialogue.script import DialogueScript, find_placeholders
from signavox.dialogue.words import convert_gloss_to_word


class EligibilityTable:
    """A follow-up needs its context, and a reply that names a set needs one of its members."""

    def __init__(self, script: DialogueScript) -> None:
        self.is_follow_up = np.array([bool(exchange.after) for exchange in script.exchanges])
        self._follow_up_ids: defaultdict[str, list[int]] = defaultdict(list)
        ids_by_set: defaultdict[str, list[int]] = defaultdict(list)
        for index, exchange in enumerate(script.exchanges):
            for name in exchange.after:
                self._follow_up_ids[name].append(index)
            template = exchange.default or exchange.replies[0]
            for name in find_placeholders(template.reply) & script.sets.keys():
                ids_by_set[name].append(index)
        self._set_requirements = [
            (set(map(convert_gloss_to_word, script.sets[name])), ids)
            for name, ids in ids_by_set.items()
        ]

    def get_follow_up_ids(self, exchange_name: str) -> list[int]:
        return self._follow_up_ids.get(exchange_name, [])

    def build_mask(self, context: Iterable[str], glosses: Iterable[str]) -> NDArray[np.bool_]:
        """`context` names the exchanges whose follow-ups apply."""
        mask, words = ~self.is_follow_up, set(map(convert_gloss_to_word, glosses))
        for name in context:
            mask[self.get_follow_up_ids(name)] = True
        for members, exchange_ids in self._set_requirements:
            if members.isdisjoint(words):
                mask[exchange_ids] = False
        return mask
