"""The `signavox` commands of wide.py, with their startup."""

from collections.abc import Iterator
from functools import partial

from input_generator import InputGenerator
from server_process import SIGNAVOX, start_server
from wide_costs import Case, Cost, measure_command

from signavox.motion.frame import FPS


def generate_command_cases(inputs: InputGenerator) -> Iterator[Case]:
    run_cli, make_text = partial(measure_command, SIGNAVOX), inputs.make_text

    def measure_video(format: str, frame_count: int) -> Cost:
        return run_cli("convert", inputs.write_clip(frame_count / FPS), f"video.{format}")

    def measure_video_input(frame_count: int) -> Cost:
        measure_video("mp4", frame_count)
        return run_cli("recognize", "video.mp4")

    def measure_subtitles(cue_count: int) -> Cost:
        return run_cli("subtitles", inputs.write_subtitles(cue_count), "-o", "a.npz")

    def measure_answers(question_count: int) -> Cost:
        return run_cli("check-answers", inputs.write_answers(question_count))

    yield Case("`--help`", None, lambda _: run_cli("--help"))
    yield Case("`gloss`, {} words", 20, lambda n: run_cli("gloss", make_text(n)))
    yield Case("`compose`, {} words", 20, lambda n: run_cli("compose", make_text(n), "-o", "a.npz"))
    yield Case("`convert`, {} s", 10, lambda n: run_cli("convert", inputs.write_clip(n), "a.glb"))
    for format in ("mp4", "gif"):
        yield Case(f"`convert` to `{format}`, {{}} frames", 10, partial(measure_video, format))
    yield Case("`draw`, {} signs", 2, lambda n: run_cli("draw", *inputs.glosses[:n], "-o", "a.png"))
    yield Case("`search`", None, lambda _: run_cli("search", inputs.glosses[0].lower()))
    yield Case("`recognize`, {} s", 5, lambda n: run_cli("recognize", inputs.write_clip(n)))
    yield Case("`recognize`, {} frames of video", 10, measure_video_input)
    yield Case("`subtitles`, {} cues", 10, measure_subtitles)
    yield Case("`check-answers`, {} questions", 100, measure_answers)
    with start_server() as (url, server):
        startup_cost = Cost(sum(server.cpu_times()[:2]), server.memory_info().rss)
        yield Case("`serve`, startup", None, lambda _: startup_cost)
        arguments = "converse", "--url", url, "-o", "a.npz", "--seed", 0
        yield Case("`converse`, {} s", 5, lambda n: run_cli(*arguments, inputs.write_clip(n)))
