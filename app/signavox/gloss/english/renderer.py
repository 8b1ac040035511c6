"""Translation of gloss sentences to punctuated English, in time linear in their length."""

from collections.abc import Iterable

from signavox.gloss.english import vocabulary
from signavox.gloss.english.arguments import ClauseStructure, analyze_clause
from signavox.gloss.english.clauses import QUESTION_MARKERS, Clause, Link, split_clauses
from signavox.gloss.english.phrases import Phrase, chunk_words
from signavox.gloss.english.realizer import realize_clause
from signavox.gloss.english.tagger import tag_words
from signavox.gloss.english.words import QUESTION_MARK_GLOSS, Tag, convert_glosses
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sentence import NonManualMarker, Sentence

_SEPARATORS = {Link.COMMA: ", ", Link.COMPLEMENT: " ", Link.CONJUNCT: " and "}


def render_english(sentences: Iterable[Sentence], lexicon: Lexicon) -> str:
    """Return the English of `sentences`, or "" if they have no glosses.

    Every content sign is kept, and only function words and inflections are added.
    """
    texts = []
    for sentence in sentences:
        words = convert_glosses(sentence, lexicon)
        tag_words(words)
        clauses = split_clauses(chunk_words(words))
        is_marked = any(span.kind in QUESTION_MARKERS for span in sentence.marks)
        is_marked |= QUESTION_MARK_GLOSS in sentence.glosses
        groups: list[list[Clause]] = []
        for clause in clauses:
            if clause.link is Link.SENTENCE:
                groups.append([])
            groups[-1].append(clause)
        sentence_texts = [_realize_sentence(group, is_marked) for group in groups]
        # A marker that starts inside a phrase is on none of the clauses.
        if is_marked and sentence_texts and not any(text.endswith("?") for text in sentence_texts):
            sentence_texts[-1] = sentence_texts[-1].removesuffix(".") + "?"
        texts += sentence_texts
    return " ".join(texts)


def punctuate_text(text: str) -> str:
    """Strip `text`, and add a period if it ends in a letter or a digit."""
    text = text.strip()
    return f"{text}." if text[-1:].isalnum() else text


def load_inflection_tables(lexicon: Lexicon) -> None:
    """Load the tables eagerly, which would otherwise delay the first call of `render_english`."""
    render_english([Sentence(glosses=("MOTHER", "WANT", "2", "BOOK"))], lexicon)


def _realize_sentence(clauses: list[Clause], has_question_marker: bool) -> str:
    parts: list[str] = []
    subject: Phrase | None = None
    has_question = is_conditional = False
    for clause in clauses:
        is_question = _is_question(clause, has_question_marker, clause is clauses[-1])
        has_question |= is_question
        is_embedded = clause.link in (Link.COMPLEMENT, Link.CONJUNCT) and clause is not clauses[0]
        is_inverted = is_question and not (clause.is_subordinate or is_embedded)
        first = clause.phrases[0]
        was_conditional = is_conditional
        is_conditional = (
            NonManualMarker.CONDITION in first.markers and first.tag is not Tag.INTERJECTION
        )
        has_conjunction = any(p.text in ("if", "unless", "when") for p in clause.phrases[:2])
        if is_conditional and not (was_conditional or has_conjunction):
            clause.phrases.insert(0, Phrase(Tag.CONJUNCTION, "if", first.markers))
        structure = analyze_clause(clause.phrases, is_inverted)
        structure.subject = structure.subject or _infer_subject(clause, structure, subject)
        is_conjoined = clause.link is Link.CONJUNCT or first.text in ("but", "then", "so")
        shared_subject = subject if is_conjoined and structure.verb else None
        text = realize_clause(structure, is_inverted, shared_subject)
        parts += [_SEPARATORS.get(clause.link, ""), text]
        # An imperative follows "please".
        subject = None if first.text == "please" else structure.subject or shared_subject
    text = "".join(parts).replace(" ,", ",").strip(", ")
    terminator = "?" if has_question else "" if text.endswith(".") else "."
    return text[:1].upper() + text[1:] + terminator


def _infer_subject(
    clause: Clause, structure: ClauseStructure, previous_subject: Phrase | None
) -> Phrase | None:
    """Return the subject of a clause that starts with its predicate: "IX-1p WISH CAN TASTE"."""
    first = clause.phrases[0]
    if first.tag is Tag.VERB and clause.link is Link.COMPLEMENT:
        return previous_subject
    if first.tag is not Tag.MODAL:
        return None
    if clause.link is Link.COMPLEMENT:
        return previous_subject if structure.verb else Phrase(Tag.NOUN, "it", first.markers)
    is_person = previous_subject is not None and previous_subject.is_person
    is_consequence = clause.link is Link.COMMA and structure.modal == "will"
    return previous_subject if is_person and is_consequence else None


def _is_question(clause: Clause, has_question_marker: bool, is_last: bool) -> bool:
    """Without a marker, a question word at either end of a main clause makes a question."""
    phrases = clause.phrases
    if has_question_marker:
        return any(phrase.markers & QUESTION_MARKERS for phrase in phrases)
    if phrases[0].text in ("what happened", "why not"):
        return True
    if clause.link is Link.COMPLEMENT or clause.is_subordinate or not is_last:
        return False
    is_embedded = clause.last_verb in vocabulary.QUESTION_EMBEDDING_VERBS
    return phrases[0].tag is Tag.QUESTION or (phrases[-1].tag is Tag.QUESTION and not is_embedded)
