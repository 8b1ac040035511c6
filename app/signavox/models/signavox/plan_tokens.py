"""The token layout of the decoder's planning pass: earlier exchanges | signs | end."""

from enum import IntEnum

# Exchanges in the history. A turn has one or two.
HISTORY_LENGTH = 8
NO_EXCHANGE_ID = -1
HYPOTHESIS_COUNT = 5
SIGN_FLAG_COUNT = 3
# For each sign: whether it starts a part of the turn, then whether it is in each kind of slot.
SIGN_TAG_COUNT = 4


class SpecialWord(IntEnum):
    """The word IDs that precede the vocabulary's."""

    END = 0
    UNKNOWN = 1
    NUMBER = 2
