"""Part-of-speech tags, closed-class English words, and word sets that several stages use."""

from enum import StrEnum, auto

from signavox.lexicon.number_words import MONTH_TEXT


class Pos(StrEnum):
    """Part-of-speech tag. Also valid as a lexicon sense label: `book (noun)`."""

    NOUN = auto()
    VERB = auto()
    ADJECTIVE = auto()
    ADVERB = auto()
    NAME = auto()
    NUMBER = auto()
    PRONOUN = auto()
    DETERMINER = auto()
    GENITIVE = auto()
    PREPOSITION = auto()
    CONJUNCTION = auto()
    AUXILIARY = auto()
    WH = auto()
    INTERJECTION = auto()
    PUNCTUATION = auto()
    UNKNOWN = auto()


class Form(StrEnum):
    BASE = auto()
    S = auto()  # plural noun or third-person singular verb
    PAST = auto()  # simple past or past participle
    ING = auto()
    COMPARATIVE = auto()
    SUPERLATIVE = auto()


FINITE_TAGS = ("VBZ", "VBP", "VBD", "MD")
VERBAL_POS = (Pos.VERB, Pos.AUXILIARY)
NOMINAL_POS = (Pos.NOUN, Pos.NAME, Pos.PRONOUN)
NOUN_PHRASE_POS = (Pos.DETERMINER, Pos.ADJECTIVE, Pos.NUMBER, Pos.GENITIVE, Pos.NOUN, Pos.NAME)


def make_word_set(text: str) -> frozenset[str]:
    """An underscore joins the words of a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())


SUBJECT_PRONOUNS = make_word_set("i you he she it we they")
SUBJECT_ONLY_PRONOUNS = make_word_set("i he she we they")
OBJECT_PRONOUNS = make_word_set("me you him her it us them")
POSSESSIVES = make_word_set("my your his her its our their")
ARTICLES = make_word_set("a an the")
DEMONSTRATIVES = make_word_set("this that these those")
BE_FORMS = make_word_set("am is are was were be been being")
DO_FORMS = make_word_set("do does did")
HAVE_FORMS = make_word_set("have has had")
MODALS = make_word_set("can could will would shall should may might must ought")
NEGATIVE_WORDS = make_word_set("not no nope nah never none nothing nobody nowhere neither nor non")
COORDINATORS = make_word_set("and or but nor")
SUBORDINATING_PREPOSITIONS = make_word_set("before after until till since as once")
WEEKDAYS = make_word_set("monday tuesday wednesday thursday friday saturday sunday")
DAY_PARTS = make_word_set("morning afternoon evening night noon midnight")
MONTHS = make_word_set(MONTH_TEXT)
PARTICLES = make_word_set("up down out off on in back away over through along around aside by")
TITLES = make_word_set("mr mrs ms dr prof")
# Common words that can be names where capitalization is no evidence.
GIVEN_NAMES = make_word_set(
    "will may mark bill rose hope grace joy pat sue bob jack frank rob nick dawn faith april june "
    "lily daisy penny ray don drew chase hunter grant rich max victor sandy jean carol holly ivy "
    "amber ruby pearl robin chuck cliff dean earl gene guy miles smith baker john peter harry "
    "sunny heather crystal angel sally ted jimmy tom mike ken lee"
)
# Predicates that take an indirect question: "I wonder if", "tell me when".
INDIRECT_QUESTION_VERBS = make_word_set(
    "ask know wonder see check tell remember forget decide sure doubt idea understand say explain"
)

_WORDS_BY_POS = {
    Pos.PRONOUN: SUBJECT_PRONOUNS
    | OBJECT_PRONOUNS
    | make_word_set(
        "mine yours hers ours theirs myself yourself himself herself itself ourselves yourselves "
        "themselves someone somebody something anyone anybody anything everyone everybody "
        "everything nobody nothing none"
    ),
    Pos.DETERMINER: ARTICLES
    | POSSESSIVES
    | DEMONSTRATIVES
    | make_word_set(
        "some any no every each all both another other many much few several such neither"
    ),
    Pos.PREPOSITION: make_word_set(
        "to of in on at for with from by about into onto over under above below between among "
        "through during without within against around across along behind beside besides near "
        "toward towards upon per than as before after until till since except despite via beyond"
    ),
    Pos.CONJUNCTION: COORDINATORS
    | make_word_set("because if unless although though while whether so whereas"),
    Pos.AUXILIARY: BE_FORMS | DO_FORMS | HAVE_FORMS | MODALS,
    Pos.WH: make_word_set("what where who whom whose why when whenever which how"),
    Pos.ADVERB: make_word_set(
        "not never always often sometimes usually also just still even only already yet ever "
        "really very too quite rather almost maybe perhaps probably here there now then today "
        "tomorrow yesterday tonight soon later again ago away up down out off else anymore "
        "either more most less least enough together nowhere somewhere anywhere everywhere once "
        "twice however anyway instead non"
    ),
    Pos.INTERJECTION: make_word_set(
        "yes yeah yep nope nah oh ah uh um umm er hmm hm mm hello hi hey bye goodbye please ok "
        "okay wow thanks"
    ),
}
CLOSED_CLASS_POS = {word: pos for pos, words in _WORDS_BY_POS.items() for word in words}
