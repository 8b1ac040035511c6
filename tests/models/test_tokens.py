import numpy as np

from signavox.models.sequence import (
    ContextWindow,
    Role,
    TokenType,
    Turn,
    split_into_blocks,
    tokenize_turns,
)
from signavox.models.signavox.autoregressive_runner import decode_ctc_greedy
from support import make_random_frames


def make_turn(block_count, role=Role.USER, sentence_ends=()):
    frames = make_random_frames(block_count, 8 * block_count)
    return Turn(role, split_into_blocks(frames), frozenset(sentence_ends))


def test_turns_are_tokenized_with_role_and_boundary_tokens():
    turns = [make_turn(1), make_turn(2, Role.ASSISTANT, sentence_ends=[0, 1])]
    tokens = tokenize_turns(turns)
    expected = "ROLE BLOCK TURN_END ROLE BLOCK SENTENCE_END BLOCK TURN_END"
    assert " ".join(TokenType(token_type).name for token_type in tokens.token_types) == expected
    assert tokens.ids[:, 1:].tolist() == [[0, 0]] * 3 + [[1, 1]] * 5
    assert [turn.token_count for turn in turns] == [3, 5]
    np.testing.assert_array_equal(tokens.blocks[[4, 6]], turns[1].blocks)
    assert not tokens.blocks[tokens.token_types != TokenType.BLOCK].any()


def test_last_block_is_padded_with_the_last_frame():
    frames = make_random_frames(0, 10)
    np.testing.assert_array_equal(split_into_blocks(frames)[1], frames[[8] + [9] * 7])


def test_context_window_drops_the_oldest_whole_turns():
    history = [make_turn(block_count) for block_count in (1, 8, 2, 3)]
    assert ContextWindow(3, 100, 1).truncate_history(history) == history[1:]
    assert ContextWindow(3, 100, 1).truncate_history(history, reserved_turns=1) == history[2:]
    assert ContextWindow(9, 18, 1).truncate_history(history) == history[2:]


def test_ctc_decoding_collapses_repeats_unless_separated_by_a_blank():
    signs = decode_ctc_greedy([0, 4, 4, 0, 4, 2], [1, 0.5, 0.7, 1, 0.9, 0.3])
    assert signs == [(4, 0.7), (4, 0.9), (2, 0.3)]
