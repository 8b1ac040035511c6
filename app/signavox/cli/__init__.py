"""The `signavox` command. Subcommands import their dependencies lazily, for fast startup."""

from signavox.cli.check_answers import print_answer_report
from signavox.cli.common import create_cli_app, run_cli_app
from signavox.cli.motion_files import convert_motion_file, draw_key_frames, send_recorded_turn
from signavox.cli.recognize import print_recognized_turn
from signavox.cli.search import print_matching_signs
from signavox.cli.serve import run_gateway, run_worker
from signavox.cli.subtitles import sign_subtitle_file
from signavox.cli.translate import compose_motion_file, print_glosses

app = create_cli_app("Converse in American Sign Language with a 3D avatar.")
app.command("serve")(run_gateway)
app.command("worker")(run_worker)
app.command("gloss")(print_glosses)
app.command("compose")(compose_motion_file)
app.command("subtitles")(sign_subtitle_file)
app.command("recognize")(print_recognized_turn)
app.command("converse")(send_recorded_turn)
app.command("convert")(convert_motion_file)
app.command("search")(print_matching_signs)
app.command("check-answers")(print_answer_report)
app.command("draw")(draw_key_frames)


def main() -> None:
    run_cli_app(app)
