"""`cemat shards show`: rows, links and noise, laid out for a terminal."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from rich.table import Column, Table
from rich.text import Text

from cemat.cli.console import log, printable, results
from cemat.schemas.errors import CematError, missing_modules
from cemat.schemas.manifest import Corpus, Split
from cemat.schemas.rows import SIDES, links_from_arrow, read_words
from cemat.schemas.shards import Shards
from cemat.schemas.vocabulary import PAD, Vocabulary

Lines = Iterator[tuple[str, Text]]
Noise = Callable[[pa.RecordBatch, tuple[str, ...]], Lines]


def show_rows(
    shards: Shards, split: Split, pair: str | None, count: int, objective: str, seed: int
) -> None:
    wanted = tuple(pair.lower().split("-")) if pair else ()
    corpora = [c for c in shards.corpora(split) if not pair or set(c.languages) == set(wanted)]
    if not corpora:
        held = ", ".join(sorted({corpus.pair for corpus in shards.corpora(split)})) or "nothing"
        raise CematError(f"No such rows. The {split} split of {shards.name} holds: {held}.")
    noise, rng = _noise(shards, objective, seed), np.random.default_rng(seed)
    for corpus in corpora:
        languages = wanted[: len(corpus.languages)] or corpus.languages
        for row in _sample(shards, corpus, count, rng):
            origin = f"{corpus.name}, {row['file'][0].as_py()}:{row['line'][0].as_py()}"
            table = Table.grid(
                Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2)
            )
            for label, text in (
                *_clean(row, languages, shards),
                *(noise(row, languages) if noise else ()),
            ):
                table.add_row(label, text)
            results.print(Text(printable(origin), "bold"), table, "")


def _sample(
    shards: Shards, corpus: Corpus, count: int, rng: np.random.Generator
) -> Iterator[pa.RecordBatch]:
    starts = np.cumsum([0, *(shard.rows for shard in corpus.shards)])
    for row in sorted(rng.choice(corpus.kept, min(count, corpus.kept), replace=False)):
        shard = int(starts.searchsorted(row, side="right")) - 1
        block, place = divmod(int(row - starts[shard]), shards.manifest.block_rows)
        yield shards.block(corpus.shards[shard], block).slice(place, 1)


def _clean(row: pa.RecordBatch, languages: tuple[str, ...], shards: Shards) -> Lines:
    swap = languages[0] > languages[-1]
    sides = SIDES[::-1] if swap else SIDES[: len(languages)]
    sentences = [next(read_words(row, side, shards.vocabulary)) for side in sides]
    for side, language, sentence in zip(sides, languages, sentences, strict=True):
        if shards.manifest.keep_text:
            yield language, Text(printable(row[f"{side}_text"][0].as_py()))
        yield f"{language} subwords", Text(printable(" ".join(sentence.marked_words)))
    if len(sides) == 2:
        spans = links_from_arrow(row["links"]).values[:, [2, 3, 0, 1] if swap else [0, 1, 2, 3]]
        source, target = (sentence.words for sentence in sentences)
        links = (
            f"{' '.join(source[i:i_end])}↔{' '.join(target[j:j_end])} ({i}-{j})"
            for i, i_end, j, j_end in sorted(spans.tolist())
        )
        yield "links", Text(printable("  ".join(links)) or "none", "cyan")


def _noise(shards: Shards, name: str, seed: int) -> Noise | None:
    if name == "none":
        return None
    if missing_modules("train"):
        log.print("Noise is not shown; for that: pip install 'cemat[train]'")
        return None
    import torch

    from cemat.trainer.data.examples import read_examples
    from cemat.trainer.model import MAX_POSITIONS
    from cemat.trainer.noise.config import NoiseConfig
    from cemat.trainer.objectives.registry import find_objective
    from cemat.trainer.objectives.task import make_task

    vocabulary, rng = shards.vocabulary, torch.Generator().manual_seed(seed)
    objective = find_objective(name)(shards, NoiseConfig(), rng.device)

    def noise(row: pa.RecordBatch, languages: tuple[str, ...]) -> Lines:
        tags = vocabulary.tags[languages[0]], vocabulary.tags[languages[-1]]
        examples = read_examples(row, tags, languages[0] > languages[-1], objective.lexicon)
        unread = len(languages) == 1 and not objective.reads_monolingual
        if unread or examples.widths[0] > MAX_POSITIONS:
            return
        task = make_task(objective, examples, rng)
        for stack, ids, labels in (
            ("encoder", task.source, task.encoder),
            ("decoder", task.target, task.decoder),
        ):
            wanted = labels.ids[0].tolist() if labels else [PAD] * ids.shape[1]
            yield f"{stack} input", _labelled(ids[0].tolist(), wanted, vocabulary)

    return noise


def _labelled(ids: list[int], labels: list[int], vocabulary: Vocabulary) -> Text:
    """Each token, with →label where the model must predict one."""
    tokens = []
    for token, label in zip(ids, labels, strict=True):
        seen, wanted = (printable(vocabulary.symbols[i].marked) for i in (token, label))
        if label != PAD:
            tokens.append(Text.assemble((seen, "bold yellow"), (f"→{wanted}", "green")))
        elif token != PAD:
            tokens.append(Text(seen))
    return Text(" ").join(tokens)
