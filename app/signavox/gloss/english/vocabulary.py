"""Model-written English word classes. LemmInflect supplies the open classes' parts of speech."""

from typing import NamedTuple

from signavox.gloss.grammar import word_classes
from signavox.gloss.grammar.word_classes import make_word_set


class Pronoun(NamedTuple):
    subject: str
    object: str
    possessive: str
    independent_possessive: str
    reflexive: str


# By locus. A third-person locus has no gender, and can be a thing.
PRONOUNS = {
    "1p": Pronoun("I", "me", "my", "mine", "myself"),
    "2p": Pronoun("you", "you", "your", "yours", "yourself"),
    "3p": Pronoun("he/she/it", "him/her/it", "his/her", "his/hers", "himself/herself"),
    "1p-pl": Pronoun("we", "us", "our", "ours", "ourselves"),
    "2p-pl": Pronoun("you all", "you all", "your", "yours", "yourselves"),
    "3p-pl": Pronoun("they", "them", "their", "theirs", "themselves"),
}
# Glosses of other conventions, and signs that contain a pronoun or a negation.
GLOSS_EXPANSIONS = {
    "I": "IX-1p", "ME": "IX-1p", "YOU": "IX-2p", "WE": "IX-1p-pl", "US": "IX-1p-pl",
    "THEY": "IX-3p-pl", "THEM": "IX-3p-pl", "MY": "POSS-1p", "YOUR": "POSS-2p",
    "OUR": "POSS-1p-pl", "THEIR": "POSS-3p-pl", "CAN'T": "CAN NOT", "CANNOT": "CAN NOT",
    "WON'T": "FUTURE NOT", "DON'T": "NOT", "DO-DO": "DO WHAT", "LOOK-FORWARD": "LOOK-FORWARD-TO",
}  # fmt: skip
GLOSS_TEXTS = {
    "OH-I-SEE": "I see", "I-LOVE-YOU": "I love you", "OK": "OK", "TV": "TV", "ATM": "ATM",
    "LONG-TIME": "a long time", "SAME-TIME": "at the same time", "TWO-OF-US": "the two of us",
    "DOESN'T-MATTER": "it doesn't matter", "TWO-WEEKS": "two weeks", "SUDDEN": "suddenly",
    "LET-KNOW": "inform", "IX-loc": "there", "MR": "Mr.", "MRS": "Mrs.", "MS": "Ms.", "DR": "Dr.",
    "HARD-OF-HEARING": "hard of hearing", "SMOKING": "smoke", "FORMERLY": "past",
    "PROF": "Prof.", "ID": "ID", "USA": "USA", "MRI": "MRI", "ASL": "ASL",
}  # fmt: skip
# Pairs of glosses that are one English word.
COMPOUNDS = {
    ("SOME", "PERSON"): "SOMEONE", ("LEARN", "PERSON"): "STUDENT", ("SOME", "WHERE"): "SOMEWHERE",
    ("NONE", "PERSON"): "NOBODY", ("LIVE", "ROOM"): "LIVING-ROOM", ("TODAY", "NIGHT"): "TONIGHT",
    ("NOW", "NIGHT"): "TONIGHT", ("YESTERDAY", "NIGHT"): "LAST-NIGHT", ("NO", "ONE"): "NOBODY",
    ("EXCUSE", "IX-1p"): "EXCUSE-ME", ("GOOD", "MORNING"): "GOOD-MORNING",
    ("GOOD", "AFTERNOON"): "GOOD-AFTERNOON", ("GOOD", "NIGHT"): "GOOD-NIGHT",
    ("NO", "PROBLEM"): "NO-PROBLEM", ("NOT", "REALLY"): "NOT-REALLY",
    ("PAST", "NIGHT"): "LAST-NIGHT", ("PAST", "WEEK"): "LAST-WEEK", ("COOK", "PERSON"): "CHEF",
    ("NEXT", "TIME"): "NEXT-TIME", ("THANK-YOU", "MUCH"): "THANK-YOU-VERY-MUCH",
    ("MOST", "LATE"): "LATEST", ("THAT", "WHY"): "THEREFORE", ("BOOK", "STORE"): "BOOKSTORE",
    ("MEDICINE", "ORDER"): "PRESCRIPTION", ("CHANGE", "SCHEDULE"): "RESCHEDULE",
    ("BAD", "DREAM"): "NIGHTMARE", ("PAY", "PROOF"): "RECEIPT", ("MONEY", "BACK"): "REFUND",
    ("FOOD", "LIST"): "MENU", ("EAT", "LIST"): "MENU", ("CITY", "MIDDLE"): "DOWNTOWN",
    ("MEDICINE", "STORE"): "PHARMACY", ("RIDE", "PERSON"): "PASSENGER",
    ("JOIN", "PERSON"): "PARTICIPANT", ("LIVE", "PERSON"): "RESIDENT", ("RUN", "PERSON"): "RUNNER",
    ("PUNISH", "COST"): "PENALTY", ("TIME", "LIMIT"): "DEADLINE", ("AFTER", "ALL"): "FINALLY",
    ("WHAT", "HAPPEN"): "WHAT-HAPPENED", ("HAPPEN", "WHAT"): "WHAT-HAPPENED",
}  # fmt: skip

CONJUNCTIONS = word_classes.COORDINATORS | make_word_set("so then therefore")
SUBORDINATORS = make_word_set("if because unless although though while whether")
PREPOSITIONS = make_word_set(
    "to of in on at for with from by about into over under between through during without within "
    "against around before after until since per except than as near behind above below next_to "
    "across among toward towards plus minus inside outside like"
)
TEMPORAL_PREPOSITIONS = make_word_set("before after until since")
DETERMINERS = make_word_set(
    "the a an this that these those some any every each all both either neither other another "
    "many much few several most enough more less next last same one_more a_little too_much "
    "plenty half various"
)
PLURAL_DETERMINERS = make_word_set("these those both many few several various all most")
# These take a mass noun or a plural.
QUANTIFIERS = make_word_set("some many more enough plenty other less")
QUESTION_WORDS = make_word_set("what where who why when which how how_many how_much what_for")
INDEFINITE_PRONOUNS = make_word_set(
    "someone something anyone anything everyone everything nothing nobody none whatever "
    "each_other the_two_of_us he she it him her"
)
DEGREE_ADVERBS = make_word_set(
    "very really too so more most less much a_little too_much pretty quite almost"
)
PREVERBAL_ADVERBS = make_word_set(
    "never always often still only really sometimes just almost barely finally also ever please"
)
ADVERBS = PREVERBAL_ADVERBS | make_word_set(
    "here there home again together away back up down out off maybe instead somewhere nowhere "
    "once forever early late downstairs upstairs outside inside before enough alone first "
    "at_the_same_time a_long_time all_day all_night weekly monthly approximately even"
)
INTERJECTIONS = make_word_set(
    "hello bye yes no please sorry OK alright well wow oops haha congratulations thank_you "
    "I_see I_love_you excuse_me good_morning good_afternoon good_night no_problem not_really "
    "we'll_see no_big_deal why_not it_doesn't_matter go_ahead welcome sir madam oh sure "
    "thank_you_very_much what_happened hmm um huh ah"
)
PAST_TIMES = make_word_set("yesterday last_week last_year last_night long_ago past")
FUTURE_TIMES = make_word_set("tomorrow next_week next_year later soon")
TIMES = (PAST_TIMES | FUTURE_TIMES) | make_word_set(
    "now today tonight recently every_day every_night every_year every_monday every_tuesday "
    "from_now_on next_time"
)
TIME_UNITS = make_word_set("second minute hour day week weekend month year")
TITLES = frozenset(f"{title.capitalize()}." for title in word_classes.TITLES)
# Words that a translation may add or omit.
FUNCTION_WORDS = (
    CONJUNCTIONS
    | SUBORDINATORS
    | (PREPOSITIONS - {"like", "without", "before", "after", "except"})
    | make_word_set(
        "the a an this that these those there i me my mine myself you your yours yourself "
        "yourselves he him his himself she her hers herself it its itself we us our ours "
        "ourselves they them their theirs themselves am is are was were be been being do does did "
        "have has had will would shall some any yet already"
    )
)

# Parts of speech for words that have several. An unlisted noun is rarely a verb.
VERBS = make_word_set(
    "answer arrest bet bite blame blow boil break build burn buy call catch change chase chat "
    "cheat check cheer chew chop click climb close collect come contact cook copy cough count "
    "cover crash cross cry cut dance deal die do doubt draw dream drink drive drop escape excuse "
    "exercise fail fall feed feel fight fill find finish fit fix fly focus fold forget freeze fry "
    "get give go grab graduate guess hate have help hide hike hit hold hope hug hurry hurt "
    "increase join jump keep kick kill kiss knock laugh lead leak learn leave let lie lift like "
    "live look lose love make matter mean measure meet melt miss mix move need notice open order "
    "pack pass pay play point pray pretend print promise pull push put quit rain raise reach read "
    "refuse register reject rescue rest return ride ruin run save say see sell serve share shave "
    "shout show sign sit ski sleep smell smile smoke sneeze snow speak spill stand start stay "
    "steal step stop study support swallow sweat swim take talk taste tell think throw touch "
    "transfer travel try turn type use visit vomit vote wait walk want wash watch wear win wish "
    "wonder work worry wrap write"
)
RARE_NOUNS = make_word_set(
    "want need like go see think say get give make take keep find tell ask let buy sell read put "
    "feel hold meet try know come"
)
NOUNS_OR_VERBS = make_word_set(
    "access bark benefit book bother brush cause challenge comment cost date deposit design "
    "divorce dress email end experience file fish flood guide guarantee interview iron judge "
    "list lock mail paint park phone plan plant practice question race record report research "
    "respect ring schedule score shop shower skate stress test text tour trade train waste "
    "volunteer"
)
NOUNS = make_word_set(
    "adult afternoon animal army cereal chance cherry chocolate corner country cream daughter "
    "dress economy fork front future game head house individual level light material mechanic "
    "middle minute party patient period piano plastic principal proof record salt secret shot side "
    "specialist vegetable waste wood champion part counter stock shadow top sound rash "
    "total"
)
MASS_NOUNS = make_word_set(
    "water coffee tea milk juice soda beer wine alcohol food bread butter cheese meat bacon rice "
    "soup salad spaghetti cereal corn fruit candy chocolate ice ice_cream popcorn gum honey salt "
    "pepper sugar sauce oil cream sushi pizza chicken fish breakfast lunch dinner money cash help "
    "work homework school college class church bed home time information advice music art math "
    "history science medicine insurance health blood hair pain stress trouble traffic rain "
    "snow luck fun love life sleep rest exercise experience permission patience attention paper "
    "soap gas furniture therapy surgery energy power technology access support research practice "
    "sign language football baseball basketball soccer tennis hockey volleyball business quality "
    "care treatment progress communication space mail toast dessert smoke fire proof credit "
    "everything trash grass wood metal gold silver electricity summer winter autumn spring"
)
INVARIANT_NOUNS = make_word_set("percent fish o'clock mg ml kg cm")
# Nouns that a number identifies, as in "room 5".
LABEL_NOUNS = make_word_set("room number gate page floor bus train line chapter size level grade")
SHORT_ADJECTIVES = make_word_set("good bad old young small cold high low long cheap fast slow")
EMOTION_PARTICIPLES = make_word_set(
    "interested excited bored confused surprised embarrassed frustrated disappointed depressed "
    "shocked fascinated thrilled disgusted"
)
CLAUSAL_ADJECTIVES = make_word_set("happy glad sad sorry sure afraid scared lucky surprised")
MEASURE_WORDS = make_word_set("old long far often much many big tall soon early late fast")
DEFINITE_NOUNS = make_word_set("weather internet police staff sun truth future past")
LOCATION_NOUNS = make_word_set(
    "room hospital hotel store office school station airport bank restaurant house library"
)
# Without a determiner, these are names.
KINSHIP_NAMES = make_word_set("mother father grandmother grandfather")
PLURAL_NOUNS = make_word_set("people police children staff clothes pants glasses scissors teeth")
PERSON_NOUNS = make_word_set(
    "mother father sister brother daughter son husband wife child children baby family friend man "
    "woman boy girl person people doctor nurse teacher student boss police staff parents uncle "
    "aunt cousin nephew niece grandmother grandfather grandparents boyfriend girlfriend roommate "
    "neighbor client patient interpreter dentist lawyer waiter manager dog cat"
)
# Given names and surnames that are also dictionary words.
NAMES = (
    word_classes.GIVEN_NAMES - make_word_set("hope chase grant rich sunny drew")
) | make_word_set(
    "ford ben sam tim jim dan jerry jenny terry martin brown green white black young king jane mary"
)
# Proper nouns whose lexicon entries need not have the sense `name`.
PROPER_NOUNS = make_word_set(
    "america canada mexico europe africa asia france italy california china japan english germany "
    "christmas easter halloween hanukkah thanksgiving god bible"
)

INFINITIVE_VERBS = make_word_set(
    "want need like love hate try plan hope decide learn forget remember promise refuse agree "
    "expect start continue prefer wish seem tend come go help fail choose offer pretend wait "
    "have manage volunteer ask mean intend afford prepare hurry dare"
)
GERUND_VERBS = make_word_set(
    "enjoy finish stop quit keep avoid practice suggest mind miss imagine recommend"
)
OBJECT_CONTROL_VERBS = make_word_set(
    "want need tell ask invite teach remind encourage expect allow advise require convince like "
    "take bring"
)
BARE_INFINITIVE_VERBS = make_word_set("let make help see hear watch")
CLAUSAL_VERBS = make_word_set(
    "think know say hope believe guess feel wish mean remember forget understand wonder promise "
    "suggest tell ask show explain doubt decide see hear notice seem agree check learn sure inform"
)
DITRANSITIVE_VERBS = make_word_set(
    "give tell show send bring lend teach ask buy pay owe offer call get make find cost wish take"
)
TRANSFER_VERBS = make_word_set("give show send bring lend teach sell pay explain introduce")
QUESTION_EMBEDDING_VERBS = make_word_set("know wonder remember forget understand sure explain ask")
STATIVE_VERBS = make_word_set("want need have like know hope plan")
IMPERSONAL_VERBS = make_word_set("rain snow seem hurt cost")
# A pronoun after one of these is its object.
AFFECTING_VERBS = make_word_set("help bother hurt tell ask call show give meet fit remind scare")
# An adjective after their object is a predicate: "make people happy".
RESULTATIVE_VERBS = make_word_set("make keep find get leave let paint think see")
LINKING_VERBS = make_word_set("feel look seem become sound smell taste stay get keep")
# Their subject is a person, so a preceding thing is a fronted object.
EXPERIENCER_VERBS = make_word_set(
    "want need like love hate prefer know understand remember forget think feel believe enjoy "
    "notice hope wonder see hear"
)
# With a thing as the subject and no object, these are passive.
TRANSITIVE_VERBS = make_word_set(
    "cancel postpone break fix steal include sell make build forbid require destroy ruin use pay "
    "delay accept reject send find cover locate book reserve deliver fill lock damage "
    "discuss explain evaluate provide take check need prevent manage finish buy give recommend"
)
# Their object is usually indefinite.
INDEFINITE_OBJECT_VERBS = make_word_set(
    "be have want need buy get make find look_for order rent borrow take give bring send build"
)
OBJECT_PREPOSITIONS = {
    **dict.fromkeys(
        make_word_set("go come walk travel fly listen talk belong commute apologize reply respond"),
        "to",
    ),
    **dict.fromkeys(make_word_set("arrive look stare laugh"), "at"),
    **dict.fromkeys(make_word_set("wait apply"), "for"),
    **dict.fromkeys(make_word_set("agree chat argue"), "with"),
    **dict.fromkeys(make_word_set("worry complain"), "about"),
    "live": "in",
}
ADJECTIVE_PREPOSITIONS = {
    **dict.fromkeys(make_word_set("allergic married sensitive"), "to"),
    **dict.fromkeys(make_word_set("comfortable satisfied angry"), "with"),
    **dict.fromkeys(make_word_set("scared afraid proud tired full jealous aware"), "of"),
    **dict.fromkeys(make_word_set("worried concerned excited curious"), "about"),
    **dict.fromkeys(make_word_set("ready responsible late"), "for"),
    "interested": "in",
    "different": "from",
}
# A verb that follows one of these starts a clause with the same subject.
PROPOSITION_VERBS = make_word_set("think believe guess suppose say realize know")
