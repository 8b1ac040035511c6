from itertools import product

import pytest

from signavox_training.data.corpus.build import BuildOptions, build_corpus

_PEOPLE = ["mother", "father", "friend", "sister", "brother", "teacher"]
_OBJECTS = ["coffee", "milk", "water", "books", "music"]


@pytest.fixture(scope="package")
def source_file(tmp_path_factory):
    """Thirty model-written dialogues in DailyDialog format, plus one with an unsignable turn."""
    lines = [
        f"Does your {person} like {noun} ? __eou__ No . My {person} likes Ana . __eou__ "
        "Why ? __eou__ I don't know . __eou__"
        for person, noun in product(_PEOPLE, _OBJECTS)
    ]
    lines.append("Hello . __eou__ Hi Zoltan . __eou__ ... __eou__ Sorry ? __eou__ Go . __eou__ OK")
    path = tmp_path_factory.mktemp("source") / "family.txt"
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="package")
def corpus_directory(source_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus") / "a corpus?#%20"
    build_corpus([source_file], directory, BuildOptions(), worker_count=1)
    return directory
