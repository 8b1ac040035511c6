import pytest

from signavox.subtitles.cues import Cue
from signavox.subtitles.sentences import TimedSentence, join_cues


def join_texts(texts, gap_seconds=0.0):
    starts = (index * (2 + gap_seconds) for index in range(len(texts)))
    cues = [Cue(start, start + 2, text) for start, text in zip(starts, texts, strict=True)]
    return [sentence.text for sentence in join_cues(cues)]


@pytest.mark.parametrize(
    ("texts", "gap_seconds", "expected_texts"),
    [
        (["Please do not", "forget. Go."], 0, ["Please do not forget.", "Go."]),
        (["Please don't", "Forget."], 3, ["Please don't Forget."]),
        (["I do not...", "...want it."], 2, ["I do not want it."]),
        (["I wonder...", "Go home."], 0, ["I wonder...", "Go home."]),
        (["Ask Dr.", "Lee today."], 0, ["Ask Dr. Lee today."]),
        (["I met", "John."], 0, ["I met John."]),
        (["Chapter one", "The end came."], 0, ["Chapter one", "The end came."]),
        (["I said", "\n\nstop."], 0, ["I said", "stop."]),
        (["I went to the", "store."], 6, ["I went to the", "store."]),
        (["we left early", "it was cold"], 1.5, ["we left early", "it was cold"]),
        (["Yes.", "***", "..."], 2, ["Yes."]),
    ],
)
def test_cues_are_joined_into_sentences(texts, gap_seconds, expected_texts):
    assert join_texts(texts, gap_seconds) == expected_texts


def test_unpunctuated_captions_are_split_but_never_after_a_negation():
    texts = ["one two three four five six seven do not", "eat eight nine ten"] * 3
    assert join_texts(texts) == [" ".join(texts[:2])] * 3


def test_sentence_length_is_bounded_without_any_boundary():
    sentences = join_texts(["one two three four and"] * 200)
    assert {len(sentence.split()) for sentence in sentences} == {100}


def test_times_are_interpolated_inside_a_cue():
    assert join_cues([Cue(10, 20, "Hello. Do"), Cue(21, 22, "it.")]) == [
        TimedSentence(10, pytest.approx(10 + 60 / 9), "Hello."),
        TimedSentence(pytest.approx(10 + 70 / 9), 22, "Do it."),
    ]


def test_overlapping_cues_give_sentences_in_time_order():
    sentences = join_cues([Cue(0, 30, "Hello. Come in."), Cue(2, 4, "Thanks.")])
    starts = [sentence.start_seconds for sentence in sentences]
    assert starts == [0, pytest.approx(14 / 15), 2]
