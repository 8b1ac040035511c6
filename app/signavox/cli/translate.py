"""The `gloss` and `compose` commands."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from signavox.cli import common, video_output
from signavox.cli.common import LexiconOption, MemoryOption, OutputOption, suspend_gc
from signavox.errors import SignavoxError
from signavox.formats.video_options import VideoOptions

if TYPE_CHECKING:
    from signavox.translate import Translator

TransitionOption = Annotated[
    Literal["braid", "interpolate"] | None, typer.Option(help="Default: braid, if enabled.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="The noise seed for braid.")]

_TEXT_SUFFIXES = (".txt", ".text", ".md")
_SUBTITLE_SUFFIXES = (".srt", ".vtt")
# A name with a document's extension, or a path. "example.com" and "and/or" are text.
_FILE_NAME = re.compile(
    r".+\.(?:txt|srt|vtt)|\S+\.(?:text|md|ass|ssa|sbv|docx?|odt|rtf|pdf|csv|json)"
    r"|(?:\.{0,2}/|~/|[a-z]:\\)\S+",
    re.IGNORECASE,
)


def load_translator(lexicon: LexiconOption, memory: MemoryOption, use_braid: bool) -> Translator:
    from signavox.models.bundle import Bundle
    from signavox.settings import load_settings
    from signavox.translate import Translator

    settings = load_settings(lexicon=lexicon, memory=memory).extend_default_timeout()
    bundle = Bundle.from_directory(settings.bundle) if use_braid and settings.braid else None
    braid_bundle = bundle if bundle and settings.allows_braid(bundle) else None
    return Translator(settings.lexicon, settings, settings.memory, settings, braid_bundle)


def print_glosses(
    text: Annotated[str, typer.Argument(help="English text.")],
    marks: Annotated[bool, typer.Option(help="Include inline non-manual markers.")] = False,
    lexicon: LexiconOption = None,
    memory: MemoryOption = None,
) -> None:
    """Print the glosses of English text, one sentence per line."""
    with suspend_gc():
        result = load_translator(lexicon, memory, use_braid=False).gloss_text(text)
    common.print_warnings(result.warnings)
    for sentence in result.sentences:
        typer.echo(sentence.format_inline() if marks else " ".join(sentence.glosses))


def _resolve_text(argument: str) -> str:
    """Return `argument`, or the text of the file that it names. A file's name is never signed."""
    from signavox.text_file import MAX_SPEECH_BYTES, read_utf8_file

    path = Path(argument)
    has_path_syntax = bool(path.suffix) or path.name != argument
    is_file = has_path_syntax and path.is_file()
    if not is_file and ("://" in argument or not _FILE_NAME.fullmatch(argument)):
        return argument
    if (suffix := path.suffix.lower()) in _SUBTITLE_SUFFIXES:
        message = f"{path} is a subtitle file: use signavox subtitles, which keeps its timing."
        raise SignavoxError("unsupported_format", message)
    if suffix and suffix not in _TEXT_SUFFIXES:
        message = f"{path}: a text file's extension must be one of {', '.join(_TEXT_SUFFIXES)}."
        raise SignavoxError("unsupported_format", message)
    return read_utf8_file(path, "invalid_file", MAX_SPEECH_BYTES)


def compose_motion_file(
    text: Annotated[
        str, typer.Argument(help="English, or glosses with --glosses, or a .txt file of either.")
    ],
    output: OutputOption,
    glosses: Annotated[bool, typer.Option("--glosses", help="TEXT is glosses.")] = False,
    speed: float = 1,
    fps: float = 25,
    dominant_hand: Literal["right", "left"] = "right",
    transition: TransitionOption = None,
    seed: SeedOption = 0,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Video size in pixels.")] = None,
    background: video_output.BackgroundOption = None,
    framing: video_output.FramingOption = "signing",
    captions: video_output.CaptionsOption = "gloss",
    font: video_output.FontOption = None,
    lexicon: LexiconOption = None,
    memory: MemoryOption = None,
    smplx_model: common.SmplxModelOption = None,
) -> None:
    """Compose signing from English or glosses, and write a motion file or a video."""
    with suspend_gc():
        from signavox.compose.composer import ComposeOptions
        from signavox.formats.clip_stream import ClipStream
        from signavox.formats.write import check_output_path, write_stream
        from signavox.translate import Utterance

        check_output_path(output, has_mesh=smplx_model is not None)
        image_size, mesh = common.parse_size_option(size), common.load_smplx_mesh(smplx_model)
        video_options = VideoOptions(image_size, background, framing, captions, font, mesh)
        video_output.check_video_output(output, video_options)
        if glosses and captions == "english":
            raise SignavoxError("invalid_option", "--captions english needs English, not glosses.")
        text = _resolve_text(text)
        utterance = Utterance(glosses=text) if glosses else Utterance(text=text)
        translator = load_translator(lexicon, memory, use_braid=transition != "interpolate")
        transition = transition or translator.composer.default_transition
        options = ComposeOptions(speed, fps, dominant_hand, transition, seed)
        sentences, gloss_warnings = translator.resolve_sentences(utterance)
        clip, warnings = translator.composer.render_clip(sentences, options)
    common.print_warnings(gloss_warnings + warnings)
    with video_output.show_progress("rendering") as on_progress:
        video_options = replace(video_options, on_progress=on_progress)
        write_stream(ClipStream.from_clip(clip, sentences), output, video_options)
