"""The `signavox-train evaluate gloss` and `evaluate coverage` commands."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence, Set
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form
from signavox.lexicon.sentence import Sentence
from signavox_training.evaluate.gloss import omissions
from signavox_training.evaluate.gloss.signing_time import SigningTime

OptionalPaths = list[Path] | None

_FUNCTION_WORD_TEXT = (
    "a an the this that these those some any no every each all both either neither other another "
    "i you he she it we they me my your his her its our their myself yourself himself there "
    "and or but if because so than as though although while unless whether nor "
    "to of in on at for with from by about into over under between through during without within "
    "against around before after until since up down out off per except "
    "be do have can can't could will would shall should may might must not future "
    "what where who why when which how"
)
_FUNCTION_WORDS = frozenset(_FUNCTION_WORD_TEXT.split())
_PERTURBATIONS: dict[str, Callable[[str], str]] = {
    "curly quotes": lambda text: text.replace("'", "\u2019"),
    "accents": lambda text: text.replace("e", "é").replace("o", "ö"),
    "emoji": lambda text: f"🙂 {text} 👍",
    "stray spaces": lambda text: re.sub(
        r" (?=[,?!]|\.(?!\d))", "", omissions.normalize_contractions(text)
    ),
    "upper case": str.upper,
    "lower case": str.lower,
}


def evaluate_gloss(
    files: Annotated[list[Path], typer.Argument(help="References: CSV, JSON Lines or XML.")],
    exclude: Annotated[
        OptionalPaths, typer.Option(help="Exclude this file's sentences. Repeatable.")
    ] = None,
    examples: Annotated[
        OptionalPaths, typer.Option(help="LLM retrieval set, also excluded. Repeatable.")
    ] = None,
    lexicon: Annotated[OptionalPaths, typer.Option(help="Lexicon directory. Repeatable.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Sentence sample size.")] = None,
    sample_examples: Annotated[
        int | None, typer.Option(min=1, help="Retrieval set sample size.")
    ] = None,
    ablations: Annotated[bool, typer.Option(help="Add the rows of the paper's Table 4.")] = False,
    judge: Annotated[bool, typer.Option(help="Rate each row with the LLM, if set.")] = True,
    judge_model: Annotated[str | None, typer.Option(help="Model name for --judge.")] = None,
    show: Annotated[bool, typer.Option(help="Print each sentence and its glosses.")] = False,
) -> None:
    """Score English to gloss against references. With SIGNAVOX_LLM_URL, score the LLM too."""
    from signavox.settings import load_settings
    from signavox_training.evaluate.gloss import report

    settings = load_settings(lexicon=lexicon)
    pairs = report.load_references(files, [*(exclude or []), *(examples or [])], sample)
    judge_name = (judge_model or settings.llm_model) if judge and settings.llm_url else None
    example_pairs = report.load_retrieval_set(examples or [], pairs, sample_examples)
    rows = report.evaluate_engines(pairs, settings, example_pairs, ablations, judge_name)
    if show:
        typer.echo(report.format_translations(pairs, rows))
    typer.echo(report.format_score_table(pairs, rows))


def evaluate_coverage(
    file: Annotated[Path, typer.Argument(help="Turns delimited by __eou__ or newlines.")],
    lexicon: Annotated[OptionalPaths, typer.Option(help="Lexicon directory.")] = None,
    compose: Annotated[
        bool, typer.Option(help="Also compose each turn, and measure fingerspelling time.")
    ] = False,
    retype: Annotated[bool, typer.Option(help="Also test typographic variants.")] = False,
    show: Annotated[int, typer.Option(min=0, help="Errors to list per check.")] = 0,
) -> None:
    """Count signed and fingerspelled content words, and omitted negations, numbers and names."""
    from signavox.gloss.rules import RuleEngine
    from signavox.translate import Translator, Utterance

    turns = read_turns(file)
    translator = Translator(lexicon or [])
    engine = RuleEngine(translator.lexicon)
    english = {gloss: entry.english for gloss, entry in translator.lexicon.entries.items()}
    names = omissions.find_proper_names(turns)
    signing_time = SigningTime(names)

    def translate_turn(turn: str) -> list[Sentence]:
        try:
            return engine.translate_text(turn).sentences
        except SignavoxError:
            return []

    def find_compose_errors(turn: str, sentences: list[Sentence]) -> list[str]:
        """Warnings count as errors, since each means that a gloss was not rendered as given."""
        try:
            clip, warnings = translator.synthesize_clip(Utterance(sentences=sentences))
        except SignavoxError as error:
            return [str(error)]
        signing_time.add_turn(turn, clip.signs)
        return warnings

    def report_errors(label: str, find_errors: Callable[[str, list[Sentence]], object]) -> None:
        errors = {t: error for t, output in outputs.items() if (error := find_errors(t, output))}
        typer.echo(f"turns that {label}: {sum(turn in errors for turn in turns)}")
        for turn, error in list(errors.items())[:show]:
            typer.echo(f"  {error}: {turn}\n    {_format_sentences(outputs[turn])}")

    def find_changed_output(
        perturb: Callable[[str], str], turn: str, output: list[Sentence]
    ) -> str:
        perturbed_output = _format_sentences(translate_turn(perturb(turn)))
        return perturbed_output if perturbed_output != _format_sentences(output) else ""

    start_time = time.process_time()
    outputs = {turn: translate_turn(turn) for turn in turns}
    mean_seconds = (time.process_time() - start_time) / max(sum(map(len, outputs.values())), 1)
    typer.echo(f"{len(turns)} turns, {mean_seconds * 1000:.2f} ms of CPU a sentence")
    signed_count, fingerspelled = count_content_words(
        [(t, outputs[t]) for t in turns], english, names
    )
    word_count = signed_count + fingerspelled.total()
    typer.echo(f"content words signed: {signed_count / max(word_count, 1):.1%} of {word_count}")
    if show:
        typer.echo(", ".join(f"{word} {count}" for word, count in fingerspelled.most_common(show)))

    report_errors("refused", lambda _, output: not output)
    report_errors("lose a negation", partial(omissions.find_omitted_negations, english))
    report_errors("lose a number", partial(omissions.find_omitted_numbers, english))
    report_errors("lose a name", partial(omissions.find_omitted_names, english, names))
    if compose:
        report_errors(
            "fail to compose", lambda turn, output: output and find_compose_errors(turn, output)
        )
        typer.echo(signing_time.format_summary())
    for label, perturb in _PERTURBATIONS.items() if retype else ():
        report_errors(f"change with {label}", partial(find_changed_output, perturb))


def read_turns(file: Path) -> list[str]:
    try:
        text = file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SignavoxError("invalid_file", f"{file} cannot be read as UTF-8: {error}") from None
    turns = [turn.strip() for turn in re.split("__eou__|\n", text) if turn.strip()]
    if not turns:
        raise SignavoxError("invalid_file", f"{file} contains no text.")
    return turns


def count_content_words(
    glossed_turns: Sequence[tuple[str, Sequence[Sentence]]],
    english_by_gloss: omissions.EnglishByGloss,
    names: Set[str],
) -> tuple[int, Counter[str]]:
    """Count signed and fingerspelled content words, excluding names and numbers."""
    signed_count, fingerspelled = 0, Counter[str]()
    for turn, sentences in glossed_turns:
        capitalized = set(map(str.lower, re.findall(r"(?<=[a-z] )[A-Z]\w*", turn)))
        for gloss in omissions.flatten_glosses(sentences):
            if word := (extract_fingerspelled_word(gloss) or "").lower():
                is_name = word in names or word in capitalized
                if word.isalpha() and not is_name and word not in _FUNCTION_WORDS:
                    fingerspelled[word] += 1
            elif words := english_by_gloss.get(get_citation_form(gloss)):
                signed_count += words[0] not in _FUNCTION_WORDS and words[0] not in names
    return signed_count, fingerspelled


def _format_sentences(sentences: Sequence[Sentence]) -> str:
    return ". ".join(sentence.format_inline() for sentence in sentences)
