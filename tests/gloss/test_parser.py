"""The NumPy tagger and parser, against the output of spaCy 3.8 with en_core_web_sm 3.8.0."""

from hypothesis import given, settings
from hypothesis import strategies as st

from signavox.gloss.parsing.encoder import ParserWord
from signavox.gloss.parsing.parser import load_parser

# Each word with spaCy's tag, relation and head index.
EXPECTED_PARSE = """
If/IN/mark/12 the/DT/det/2 number/NN/nsubj/12 that/WDT/pobj/8 Ms/NNP/compound/5
Okafor-Williamson/NN/nsubj/6 gave/VBD/relcl/2 you/PRP/dobj/6 in/IN/prep/6 2027/CD/pobj/8
is/VBZ/aux/12 not/RB/neg/12 working/VBG/advcl/14 ,/,/punct/14 call/VB/ROOT/-1 the/DT/det/16
agent/NN/dobj/14 ././punct/14
"""


def test_parse_equals_spacy_output():
    expected = [field.split("/") for field in EXPECTED_PARSE.split()]
    parser = load_parser()
    parse = parser.parse_words([ParserWord(word, word.lower()) for word, *_ in expected])
    tags = [parser.tags[scores.argmax()] for scores in parse.tag_scores]
    actual = zip(tags, parse.relations, map(str, parse.heads), strict=True)
    assert list(map(list, actual)) == [fields for _, *fields in expected]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["if", "the", "dog", "ran", ",", "who", "5", "of"]), min_size=1))
def test_any_word_sequence_gives_one_tree(words):
    heads = load_parser().parse_words([ParserWord(word, word) for word in words]).heads
    reached = [index for index, head in enumerate(heads) if head == -1]
    assert len(reached) == 1
    for parent in reached:
        reached += [index for index, head in enumerate(heads) if head == parent]
    assert sorted(reached) == list(range(len(words)))
