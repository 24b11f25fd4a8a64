"""`cemat shards show`: rows, links and noise, laid out for a terminal."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from rich.table import Column, Table
from rich.text import Text

from cemat.cli.console import log, results
from cemat.common.errors import missing_modules
from cemat.common.terminal import printable
from cemat.schemas.manifest import Corpus, Split
from cemat.schemas.model_order import in_model_order, with_model_ids
from cemat.schemas.pairs import is_bitext
from cemat.schemas.rows import SIDES, link_spans, links_from_arrow
from cemat.schemas.shards import ShardFolder
from cemat.schemas.spelled import read_spelled
from cemat.schemas.vocabulary import PAD, Vocabulary
from cemat.shards.selection import select

LabelledLines = Iterator[tuple[str, Text]]
# It takes a corpus, a block of it, a row's index in the block, and the languages as asked for.
ShowNoise = Callable[[Corpus, pa.RecordBatch, int, tuple[str, ...]], LabelledLines]


def show_rows(
    shards: ShardFolder,
    split: Split,
    pair: str | None,
    count: int,
    noise: ShowNoise | None,
    seed: int,
) -> None:
    """Print `count` random rows of each selected corpus, with their subwords, links and noise."""
    rng = np.random.default_rng(seed)
    for corpus, languages, _ in select(shards, split, pair or ()):
        for block, place in _sample(shards, corpus, count, rng):
            row = block.slice(place, 1)
            origin = f"{corpus.name}, {row['file'][0].as_py()}:{row['line'][0].as_py()}"
            table = Table.grid(
                Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2)
            )
            for label, text in (
                *_clean(row, languages, shards),
                *(noise(corpus, block, place, languages) if noise else ()),
            ):
                table.add_row(label, text)
            results.print(Text(printable(origin), "bold"), table, "")


def _sample(
    shards: ShardFolder, corpus: Corpus, count: int, rng: np.random.Generator
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yield random rows of a corpus, each as its block and its index in the block."""
    starts = np.cumsum([0, *(shard.rows for shard in corpus.shards)])
    for row in sorted(rng.choice(corpus.kept, min(count, corpus.kept), replace=False)):
        shard = int(starts.searchsorted(row, side="right")) - 1
        block, place = divmod(int(row - starts[shard]), shards.manifest.block_rows)
        yield shards.block(corpus.shards[shard], block), place


def _clean(row: pa.RecordBatch, languages: tuple[str, ...], shards: ShardFolder) -> LabelledLines:
    """Yield the labelled lines that show a row without noise: its text, subwords and links."""
    swap = languages[0] > languages[-1]
    sides = SIDES[::-1] if swap else SIDES[: len(languages)]
    sentences = [next(read_spelled(row, side, shards.vocabulary)) for side in sides]
    for side, language, sentence in zip(sides, languages, sentences, strict=True):
        if shards.manifest.keep_text:
            yield language, Text(printable(row[f"{side}_text"][0].as_py()))
        yield f"{language} subwords", Text(printable(" ".join(sentence.subwords)))
    if is_bitext(languages):
        spans = link_spans(links_from_arrow(row["links"]), swap).values
        source, target = (sentence.words for sentence in sentences)
        links = (
            f"{' '.join(source[i:i_end])}↔{' '.join(target[j:j_end])} ({i}-{j})"
            for i, i_end, j, j_end in sorted(spans.tolist())
        )
        yield "links", Text(printable("  ".join(links)) or "none", "cyan")


def make_noise_view(
    shards: ShardFolder, split: Split, name: str | None, files: Sequence[Path], seed: int
) -> ShowNoise | None:
    """Make the function that shows a row as the objective `name` would noise it.

    Returns None if `name` is "none", or if the `train` extra is not installed.
    """
    if name == "none":
        return None
    if missing_modules("train"):
        log.print("Noise is not shown; for that: pip install 'cemat[train]'")
        return None
    import torch

    from cemat.trainer.assemble import find_streams, make_objective
    from cemat.trainer.objectives.task import make_task
    from cemat.trainer.presets import resolve_config

    config = resolve_config({"objective": name}, *files, objective="cemat")
    rng = torch.Generator().manual_seed(seed)
    stored, shards = shards.vocabulary, in_model_order(shards)
    objective, vocabulary = make_objective(shards, config, rng.device), shards.vocabulary
    streams = find_streams(shards, split, config)
    read = objective.reader.with_max_length(config.data.max_length)

    def noise(
        corpus: Corpus, block: pa.RecordBatch, place: int, asked: tuple[str, ...]
    ) -> LabelledLines:
        directions = [d for stream in streams if stream.corpus is corpus for d in stream.directions]
        if not directions:
            yield "not read", Text(f"{config.objective} does not train on this corpus")
            return
        block = with_model_ids(block, stored)
        direction = min(directions, key=lambda each: each[0] != asked[0])
        # A row inside a passage has no example of its own. The passage opens at an earlier row.
        found = (
            read(block, np.array([row]), corpus, direction, vocabulary)
            for row in range(place, -1, -1)
        )
        if (examples := next(filter(len, found))).widths[0] - 2 > config.data.max_length:
            yield "not read", Text("it is longer than data.max_length")
            return
        task = make_task(objective, examples, rng)
        for stack, ids, labels in (
            ("encoder", task.source, task.encoder),
            ("decoder", task.target, task.decoder),
        ):
            wanted = labels.ids[0].tolist() if labels else [PAD] * ids.shape[1]
            yield f"{stack} input", _labelled(ids[0].tolist(), wanted, vocabulary)
        if task.positions is not None:
            places = task.positions.expand_as(task.target)[task.target != PAD]
            yield "at positions", Text(" ".join(map(str, places.tolist())))

    return noise


def _labelled(ids: list[int], labels: list[int], vocabulary: Vocabulary) -> Text:
    """Format the tokens, with →label after each one where the model must predict."""
    tokens = []
    for token, label in zip(ids, labels, strict=True):
        seen, wanted = (printable(vocabulary.symbols[i].marked) for i in (token, label))
        if label != PAD:
            tokens.append(Text.assemble((seen, "bold yellow"), (f"→{wanted}", "green")))
        elif token != PAD:
            tokens.append(Text(seen))
    return Text(" ").join(tokens)
