"""Reports what an operator should fix in answers files: spelled words and colliding questions."""

from collections.abc import Iterator

import numpy as np

from signavox.dialogue.patterns import flatten_glosses
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.models.text_encoder import load_text_encoder
from signavox.responders.answers import AnswerResponder

# The cosine similarity above which two questions are hard to tell apart.
_MIN_COLLISION_SIMILARITY = 0.8


def list_spelled_words(responder: AnswerResponder) -> Iterator[str]:
    for answer in responder.index.answers:
        texts = (
            t.reply or responder.gloss_english(t.english or "") for t in answer.exchange.replies
        )
        words = (
            extract_fingerspelled_word(gloss) for text in texts for gloss in flatten_glosses(text)
        )
        if spelled := dict.fromkeys(word for word in words if word and not word.isdigit()):
            yield f"{answer.location}: spells {', '.join(spelled)}"


def list_collisions(responder: AnswerResponder) -> Iterator[str]:
    """Yield the first colliding pair of questions for each pair of answers with one context."""
    rows = [
        (answer, question) for answer in responder.index.answers for question in answer.questions
    ]
    embeddings, reported = (
        load_text_encoder().embed_texts([question for _, question in rows]),
        set(),
    )
    for index, (answer, question) in enumerate(rows):
        similarities = embeddings[index:] @ embeddings[index]
        for offset in np.flatnonzero(similarities > _MIN_COLLISION_SIMILARITY).tolist():
            other, other_question = rows[index + offset]
            is_rival = other is not answer and other.exchange.after == answer.exchange.after
            if is_rival and (answer, other) not in reported:
                reported.add((answer, other))
                collision = f"{question!r} collides with {other_question!r} at {other.location}"
                yield f"{answer.location}: {collision}"
