"""Trains a small teacher and its student, and compares their motion on a corpus's test split.

A model of this size does not learn what to answer. Each therefore gets the glosses and boundaries
of the true response, and generates its motion.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Self

import numpy as np
import onnx
import torch
import typer
from rapidfuzz.distance import LCSseq
from torch import Tensor, nn
from torch_baselines import TorchRunner

from signavox.models.sequence import (
    Role,
    Tokens,
    TokenType,
    Turn,
    concatenate_tokens,
    generate_block_noise,
    make_special_token,
    split_into_blocks,
    tokenize_blocks,
    tokenize_turns,
)
from signavox.models.signavox.host_cache import HostCacheRunner
from signavox.models.signavox.network import AutoregressiveModel
from signavox.models.signavox.onnx_runner import OnnxRunner, create_onnx_session
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE, Frames
from signavox.translate import Translator
from signavox_training.data.corpus.dataset import RARE_GLOSS, StoredCorpus
from signavox_training.data.labels import LabeledResponse, label_response
from signavox_training.evaluate.judge import TemplateRecognizer
from signavox_training.evaluate.motion_errors import compute_distances, compute_joint_positions
from signavox_training.evaluate.responses.corpus_metrics import BootstrapMetric
from signavox_training.evaluate.responses.samples import sample_exchanges
from signavox_training.evaluate.responses.scripted import compute_boundary_ratio
from signavox_training.presets import load_preset
from signavox_training.tasks.export.bundle import write_autoregressive_bundle
from signavox_training.tasks.export.onnx_graphs import BATCH_AXIS, MethodModule, export_graph
from signavox_training.tasks.export.quantization import quantize_graph
from signavox_training.tasks.signavox.distillation import load_served_model
from signavox_training.tasks.signavox.runs import AutoregressiveRun
from signavox_training.tasks.signavox.train import train_autoregressive_model

_PRESET_PATH = Path(__file__).with_suffix(".toml")
_SAMPLER_INPUTS = "hidden", "noise", "boundaries", "glosses"
_COLUMNS = (
    "model",
    "signs recognized",
    "against the teacher",
    "error to the truth",
    "error to the teacher",
    "between two seeds",
    "seam ratio",
)


@dataclass(frozen=True)
class Example:
    context: Tokens  # the prompt, and the response's role token
    response: LabeledResponse
    glosses: list[str]


class ForcedSampler(nn.Module):
    """`AutoregressiveModel.sample_block`, with given boundaries and glosses."""

    def __init__(self, model: AutoregressiveModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, hidden: Tensor, noise: Tensor, boundaries: Tensor, glosses: Tensor) -> Tensor:
        solvers = [flow.sample_motion for flow in self.model.flows]
        return self.model.sample_frames(solvers, hidden, noise, boundaries, glosses)


@dataclass(frozen=True)
class MotionGenerator:
    decoder: HostCacheRunner
    sample_frames: Callable[..., Frames]  # takes `_SAMPLER_INPUTS`

    @classmethod
    def from_model(cls, model: AutoregressiveModel) -> Self:
        sampler = ForcedSampler(model.requires_grad_(False))
        return cls(TorchRunner(model), lambda *args: sampler(*map(torch.from_numpy, args)).numpy())

    @classmethod
    def from_int8_export(cls, model: AutoregressiveModel, run: AutoregressiveRun) -> Self:
        hidden, noise = torch.zeros(2, model.config.width), torch.zeros(2, BLOCK_FRAMES, FRAME_SIZE)
        inputs = hidden, noise, torch.zeros(2).long(), torch.zeros(2, BLOCK_FRAMES).long()
        method = MethodModule(ForcedSampler(model), "forward")
        graph = export_graph(method, inputs, (BATCH_AXIS,) * 4, _SAMPLER_INPUTS, ["frames"])
        quantize_graph(graph)
        run = run.model_copy(update={"preset": run.preset.model_copy(update={"precision": "int8"})})
        with TemporaryDirectory() as directory:
            decoder = OnnxRunner(write_autoregressive_bundle(model, run, Path(directory), ""), 1)
            onnx.save(graph, path := Path(directory) / "forced.onnx")
            session = create_onnx_session(path, 1)
        return cls(
            decoder,
            lambda *args: session.run(None, dict(zip(_SAMPLER_INPUTS, args, strict=True)))[0],
        )

    def generate_responses(
        self, examples: Sequence[Example], seed: int, is_teacher_forced: bool
    ) -> list[Frames]:
        """With `is_teacher_forced`, the true blocks are fed back instead of the generated ones."""
        caches = [self.decoder.create_cache() for _ in examples]
        self.decoder.prefill_tokens(caches, [example.context for example in examples])
        turns = [example.response.turn for example in examples]
        outputs = [np.empty_like(turn.blocks) for turn in turns]
        for index in range(max(map(len, outputs))):
            rows = [row for row, blocks in enumerate(outputs) if index < len(blocks)]
            boundaries = [turns[row].boundaries[index] for row in rows]
            samples = self.sample_frames(
                np.array([caches[row].hidden for row in rows]),
                np.array([generate_block_noise(seed, row, index) for row in rows]),
                np.array(boundaries, np.int64),
                np.array([examples[row].response.frame_labels[index] for row in rows]),
            )
            tokens = []
            for row, boundary, sample in zip(rows, boundaries, samples, strict=True):
                outputs[row][index] = sample
                block = turns[row].blocks[index] if is_teacher_forced else sample
                tokens.append(tokenize_blocks(block[None], [boundary], Role.ASSISTANT, 1))
            self.decoder.prefill_tokens([caches[row] for row in rows], tokens)
        return [blocks.reshape(-1, FRAME_SIZE) for blocks in outputs]


def load_test_examples(corpus: StoredCorpus, run: AutoregressiveRun) -> list[Example]:
    """Return the test exchanges that fit the model's window, in a fixed random order."""
    gloss_ids = {gloss: index for index, gloss in enumerate(run.glosses)}
    gloss_ids = defaultdict(lambda: run.glosses.index(RARE_GLOSS), gloss_ids)
    window, examples = run.preset.window, []
    for exchange in sample_exchanges(corpus, None)[0]:
        prompt = tokenize_turns(
            [Turn(Role.USER, split_into_blocks(exchange.prompt.decode_frames()))]
        )
        composition = exchange.response.to_composition()
        response = label_response(composition, gloss_ids)
        if len(prompt) <= window.context_slots and len(response.turn.blocks) <= window.reply_slots:
            role = make_special_token(TokenType.ROLE, Role.ASSISTANT, 1)
            glosses = [sign.gloss for sign in composition.clip.signs]
            examples.append(Example(concatenate_tokens([prompt, role]), response, glosses))
    return examples


def measure_sign_recall(
    judge: TemplateRecognizer, responses: Sequence[Frames], examples: Sequence[Example]
) -> BootstrapMetric:
    """Return the percentage of the true signs that `judge` reads from `responses`, in order."""
    pairs = zip(responses, examples, strict=True)
    matches = np.array([LCSseq.similarity(judge.read(frames), e.glosses) for frames, e in pairs])
    counts = np.array([len(example.glosses) for example in examples])
    return BootstrapMetric.from_statistic(
        lambda indices: 100 * matches[indices].sum() / counts[indices].sum(), len(examples)
    )


def format_joint_error(responses: Sequence[Frames], references: Sequence[Frames]) -> str:
    joints = (compute_joint_positions(np.concatenate(clips)) for clips in (responses, references))
    return f"{1000 * compute_distances(*joints).mean():.1f} mm"


def create_generators(directory: Path) -> dict[str, MotionGenerator]:
    """The teacher is first."""
    student, run = load_served_model(directory)
    teacher, student_steps = run.load_trained_model(directory), student.config.flow_steps
    undistilled = run.build_model(student_steps)
    undistilled.load_state_dict(teacher.state_dict())
    return {
        f"teacher, {teacher.config.flow_steps} steps": MotionGenerator.from_model(teacher),
        f"teacher, {student_steps} steps": MotionGenerator.from_model(undistilled),
        f"student, {student_steps} steps": MotionGenerator.from_model(student),
        f"student, {student_steps} steps, int8": MotionGenerator.from_int8_export(student, run),
    }


def main(
    corpus: Annotated[Path, typer.Argument(help="The output of `signavox-train dialogues`.")],
    run: Annotated[Path, typer.Option(help="Resumed if it exists.")] = Path("runs/distillation"),
    preset: Annotated[Path, typer.Option(help="Must have a distillation table.")] = _PRESET_PATH,
    replies: Annotated[int | None, typer.Option(min=2, help="Default: all.")] = None,
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("signavox_training").setLevel(logging.INFO)
    dataset = StoredCorpus(corpus)
    provenance = dataset.manifest.build_provenance("benchmarks/distillation.py")
    train_autoregressive_model(dataset, load_preset(str(preset)).signavox, provenance, run)
    examples = load_test_examples(dataset, AutoregressiveRun.load_record(run))[:replies]
    judge = TemplateRecognizer.from_lexicon(Translator().lexicon)
    truth = [example.response.turn.blocks.reshape(-1, FRAME_SIZE) for example in examples]
    print(f"{len(examples)} responses, {sum(len(e.glosses) for e in examples):,} signs\n")
    print(f"| {' | '.join(_COLUMNS)} |\n" + "|---" * len(_COLUMNS) + "|")
    recall, seam_ratio = measure_sign_recall(judge, truth, examples), compute_boundary_ratio(truth)
    print(f"| true motion | {recall.value:.1f}% | | | | | {seam_ratio:.2f} |", flush=True)
    teacher_results = None
    for name, generator in create_generators(run).items():
        free_running = generator.generate_responses(examples, 0, is_teacher_forced=False)
        forced, reseeded = (generator.generate_responses(examples, seed, True) for seed in (0, 1))
        recall = measure_sign_recall(judge, free_running, examples)
        teacher_recall, teacher_forced = teacher_results = teacher_results or (recall, forced)
        difference = recall - teacher_recall
        cells = (
            name,
            f"{recall.value:.1f}%",
            f"{difference.value:+.1f} ± {difference.margin_of_error:.1f}",
            *(format_joint_error(forced, other) for other in (truth, teacher_forced, reseeded)),
            f"{compute_boundary_ratio(free_running):.2f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
