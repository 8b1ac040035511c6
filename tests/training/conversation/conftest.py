from itertools import product

import pytest

from signavox_training.data.corpus.build import BuildOptions, build_corpus
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.evaluate.responses import commands
from signavox_training.evaluate.responses.encoders import EvaluationEncoders

_SUBJECTS = ["mother", "father", "friend", "sister", "brother", "teacher"]
_OBJECTS = ["coffee", "milk", "water", "books", "music", "school"]


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    """Model-written dialogues with distinct responses."""
    directory = tmp_path_factory.mktemp("corpus")
    lines = [
        f"Who likes {noun} ? __eou__ Sorry . My {subject} likes {noun} now . __eou__ "
        f"Why ? __eou__ I want {noun} for your {subject} . __eou__"
        for subject, noun in product(_SUBJECTS, _OBJECTS)
    ]
    (source_path := directory / "family.txt").write_text("\n".join(lines))
    build_corpus([source_path], directory / "built", BuildOptions("interpolate"), worker_count=1)
    return StoredCorpus(directory / "built")


@pytest.fixture(scope="package")
def encoder_directory(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoders")
    optimizer = (
        "{ steps = 30, batch_size = 8, learning_rate = 2e-3, betas = [0.9, 0.95], "
        "weight_decay = 0, warmup_steps = 2, gradient_clip = 1, bfloat16 = false, "
        "validate_every = 30 }"
    )
    (preset_path := directory / "short.toml").write_text(
        f"training_turns = 200\nvalidation_turns = 8\nfgd = {optimizer}\nretrieval = {optimizer}"
    )
    commands.train_evaluation_encoders(corpus.directory, directory, preset_path)
    return directory


@pytest.fixture(scope="package")
def encoders(corpus, encoder_directory):
    return EvaluationEncoders.from_directory(encoder_directory, corpus)
