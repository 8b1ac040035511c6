"""Detection of sentences that are not English, from function words and dictionary coverage."""

import re

from signavox.gloss.grammar.morphology import lookup_pos_candidates
from signavox.gloss.grammar.tokenizer import CONTRACTIONS
from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS, make_word_set
from signavox.lexicon.glosses import normalize_unicode

# The most frequent words, without accents, of languages that are written in Latin script.
_FOREIGN_WORDS = make_word_set(
    "der die das den dem des ein eine einen und ist sind war nicht mit von zu im auf fur ich sie "
    "wir es bitte wird hat bei aus nach wie wo danke guten bin hier "  # German
    "el la los las un una del al que y en es son por para con se su sus esta estan usted como "
    "donde muy pero hoy hay gracias hola favor de buenos buenas tiene "  # Spanish
    "le les une du et est sont pas ne je vous nous il elle dans pour sur avec au aux ce qui merci "
    "bonjour ou votre "  # French
    "di che non sono gli della per grazie ciao questo "  # Italian
    "os nao voce uma da em com obrigado seu sua "  # Portuguese
    "het een niet van ik zijn voor op wij "  # Dutch
    "och att det jag inte ar og ikke er "  # Scandinavian
    "nie sie jest na ze prosze "  # Polish
    "ang ng mga sa ay po hindi ako "  # Tagalog
    "toi khong cua va ban xin vui "  # Vietnamese
    "yang dan tidak saya ini untuk anda "  # Indonesian
    "bir ve bu icin lutfen "  # Turkish
    "mwen nan pou ou ak"  # Haitian Creole
)
# Function words that these languages share with English are no evidence for either.
_SHARED_WORDS = make_word_set("a i in an am so was no me do to is we on as he will also er um")
_WORD = re.compile(r"(?<![\w.@/'-])[A-Za-z]+(?![\w@/]|\.\w)")
_NAME_PARTICLES = make_word_set("de la del los van der da di le el al y")
_MIN_UNKNOWN_WORDS = 4


def is_foreign_sentence(sentence: str) -> bool:
    """Test whether `sentence` is in another language. A lone foreign word is a possible name."""
    text = normalize_unicode(sentence)
    words = _WORD.findall(text)
    if not words:
        return any(character.isalpha() and not character.isascii() for character in text)
    # After the first word, capitals mark a name or an acronym, which can be in any language.
    words = [
        w.lower()
        for i, w in enumerate(words)
        if w.islower() or text.isupper() or (i == 0 and w.istitle())
    ]
    words = [word for word in words if len(word) > 1 or word in _FOREIGN_WORDS]
    english_words = [word for word in words if _is_english_word(word)]
    foreign_count = sum(word in _FOREIGN_WORDS for word in words)
    unknown_count = sum(word not in _FOREIGN_WORDS for word in words) - sum(
        word not in _FOREIGN_WORDS for word in english_words
    )
    # A function word is stronger evidence than a content word.
    english_score = sum(
        1 + (word in CLOSED_CLASS_POS or word in CONTRACTIONS)
        for word in english_words
        if word not in _FOREIGN_WORDS and word not in _SHARED_WORDS
    )
    # "Die", "war" and "son" are evidence only beside another sign of a foreign language.
    has_foreign_word = any(word in _FOREIGN_WORDS and not _is_english_word(word) for word in words)
    if has_foreign_word or (foreign_count and re.search("[\u00df-\u024f]", sentence)):
        is_name = _NAME_PARTICLES.issuperset(words[1:]) and not text.endswith("?")
        return 2 * foreign_count + unknown_count >= 3 + english_score and not is_name
    # A list of drugs or dishes also has unknown words, but with commas between them.
    return unknown_count - text.count(",") >= _MIN_UNKNOWN_WORDS + 3 * english_score


def _is_english_word(word: str) -> bool:
    return word in CLOSED_CLASS_POS or word in CONTRACTIONS or bool(lookup_pos_candidates(word))
