import pytest

from signavox.compose.composer import ComposeOptions
from signavox.formats.write import write_motion
from signavox.translate import Utterance
from signavox_training.presets import load_braid_preset

SENTENCES = ["MOTHER LIKE COFFEE YESTERDAY", "FATHER WANT BOOK fs-BOB", "HELLO FRIEND EAT NOW"]


@pytest.fixture(scope="package")
def corpus(translator, tmp_path_factory):
    """The directory and clips of composed sentences, with SignStream annotations."""
    directory = tmp_path_factory.mktemp("corpus")
    options = ComposeOptions(posture=False)
    clips = [translator.synthesize_clip(Utterance(glosses=g), options)[0] for g in SENTENCES]
    utterances = ""
    for index, clip in enumerate(clips):
        write_motion(clip, directory / f"{index}.npz")
        signs = "".join(f'<A S="{40 * s.start}" E="{40 * s.end}">{s.gloss}</A>' for s in clip.signs)
        utterances += f'<UTTERANCE><SEGMENT><TRACK FID="1">{signs}</TRACK></SEGMENT></UTTERANCE>'
    (directory / "signs.xml").write_text(
        f'<SIGNSTREAM-DATABASE><FIELD ID="1" NAME="main gloss"/>{utterances}</SIGNSTREAM-DATABASE>'
    )
    rows = [f"{n}.npz,{signer},signs.xml,{n + 1}" for n, signer in enumerate("aab")]
    (directory / "glossed.csv").write_text("\n".join(["file,signer,annotations,utterance", *rows]))
    (directory / "plain.csv").write_text("\ufeffFile;Signer\r\n0.npz;a\r\n\r\n1.npz;a\r\n2.npz;b")
    return directory, clips


@pytest.fixture(scope="package")
def make_small_preset():
    def make_preset(name, step_count):
        preset = load_braid_preset(name)
        fields = preset.model_dump() | {"draws": 2}
        for stage in ("pair", "sentence", "denoiser"):
            fields[stage]["optimiser"] |= {"steps": step_count, "batch_size": 4, "warmup_steps": 0}
            fields[stage]["optimiser"]["report_every"] = 2
        if name == "paper":
            fields["model"]["denoiser"] |= {"width": 32, "layers": 1, "hand_layers": 0}
            fields["model"]["durations"] |= {"width": 16, "sentence_layers": 1}
            fields["model"]["sampling"]["steps"] = 2
        return preset.model_validate(fields)

    return make_preset
