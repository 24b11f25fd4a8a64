"""The entry for a set of earlier shards, which the planner turns into an entry for each corpus."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import ClassVar, Literal

import pyarrow as pa

from cemat.common import storage
from cemat.common.errors import CematError, suggest
from cemat.common.streams import read_intact
from cemat.pipeline.inputs.beside import TOKENIZED_WORD
from cemat.pipeline.inputs.entry import Assets, CorpusEntry, CorpusNotes
from cemat.pipeline.inputs.paths import locate
from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.inputs.stage import guess_stage
from cemat.pipeline.inputs.stored_rows import NO_TEXT_REMEDY, StoredCorpus, TextOrigin
from cemat.schemas.manifest import INDUCED, MANIFEST_FILE, Corpus, Manifest, Split, TextStage
from cemat.schemas.pairs import in_usual_case, pair_name
from cemat.schemas.rows import CONFIDENCES, SCORES, SIDES, has_spans
from cemat.schemas.shards import blocks_in, check_content
from cemat.schemas.text_setup import CODES_FILE, TOKENIZERS_FILE
from cemat.schemas.vocabulary import VOCABULARY_FILE

Names = str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ShardsEntry(CorpusEntry):
    """An entry for a folder of shards. Its rows keep their split, origin, scores and links.

    pairs, corpora, splits: take only these, and not all.
    stage: with `tokenized`, the shards' words take the place of their text.
    keep_links: with false, the words are linked anew, as the recipe says.
    """

    shards: str
    pairs: Names = ()
    corpora: Names = ()
    splits: Split | tuple[Split, ...] = ()
    stage: Literal["raw", "tokenized"] = "raw"
    keep_links: bool = True

    key: ClassVar[str] = "shards"

    def __post_init__(self) -> None:
        if self.split != "train":
            raise CematError(
                f"the rows of `shards:` keep their split. To take only the {self.split} rows, "
                f"write `splits: [{self.split}]`."
            )
        if self.keep_links and (self.unescape or self.fix_mojibake):
            raise CematError("mending the text would move its links. Add `keep_links: false`.")
        super().__post_init__()

    def pair_named(self, name: str) -> str:
        return pair_name(tuple(sorted(map(in_usual_case, name.split("-")))))

    def stored_corpora(
        self, base: Path, assets: Assets, rescored: Collection[str]
    ) -> Iterator[StoredCorpus]:
        """Yield an entry for each of the chosen corpora.

        rescored: the scores that the job gives anew.
        """
        manifest = _load_manifest(folder := locate(self.shards, base))
        chosen = self._chosen(manifest, folder)
        text_files = _send_text_files(manifest, folder, assets)
        validated = {corpus.pair for corpus in chosen if corpus.split == "valid"}
        fingerprint = manifest.fingerprint
        for corpus, cap in zip(chosen, self._caps(chosen), strict=True):
            if cap == 0:
                continue
            block = _first_block(corpus, manifest, folder)
            stage, text_origin = self._text(corpus, block, folder)
            has_links = any(side.linked_words for shard in corpus.shards for side in shard.sides)
            keeps_links = self.keep_links and has_links
            scores = block[SCORES].type.names if SCORES in block.column_names else ()
            is_training = corpus.split == "train"
            yield StoredCorpus(
                name=f"{self.name}/{corpus.name}",
                set_name=self.name,
                split=corpus.split,
                held_out=self.held_out if is_training and corpus.pair not in validated else 0.0,
                stage=stage,
                unescape=self.unescape,
                fix_mojibake=self.fix_mojibake,
                max_sentences=cap,
                languages=corpus.languages,
                sources=tuple(
                    Source((storage.join(folder, shard.path),), corpus.languages, shard=shard)
                    for shard in corpus.shards
                ),
                block_rows=manifest.block_rows,
                keep_text=manifest.keep_text,
                text_files=text_files,
                text_origin=text_origin,
                keeps_links=keeps_links,
                keeps_confidences=keeps_links and CONFIDENCES in block.column_names,
                scores=tuple(name for name in scores if name not in rescored),
                kept_notes=CorpusNotes(
                    direction=corpus.direction,
                    tagged=corpus.tagged,
                    weight=corpus.weight * self.weight if is_training else 1.0,
                    licences=tuple(dict.fromkeys((*corpus.licences, *self.notes.licences))),
                    taken_from=fingerprint,
                    dictionaries=self._dictionaries(manifest) if keeps_links else {},
                ),
            )

    def _chosen(self, manifest: Manifest, folder: str) -> list[Corpus]:
        """List the corpora that are asked for. Each name that is given must match one of them."""
        filled = [corpus for corpus in manifest.corpora if corpus.shards]
        wanted = {
            "pair": [self.pair_named(name) for name in _listed(self.pairs)],
            "name": _listed(self.corpora),
            "split": _listed(self.splits),
        }
        chosen = [
            corpus
            for corpus in filled
            if all(getattr(corpus, key) in names for key, names in wanted.items() if names)
        ]
        held = ", ".join(f"{c.name} ({c.split}, {c.pair})" for c in filled) or "nothing"
        for key, names in wanted.items():
            if missing := set(names) - {getattr(corpus, key) for corpus in chosen}:
                raise CematError(f"no chosen rows are of {min(missing)!r}. {folder} holds: {held}.")
        if not chosen:
            raise CematError(f"{folder} holds no rows. Take {self.name!r} out of the recipe.")
        return chosen

    def _caps(self, corpora: Sequence[Corpus]) -> list[int | None]:
        """Share out each pair's cap among its training corpora, by their sizes."""
        sizes: dict[str, dict[int, int]] = {}
        for number, corpus in enumerate(corpora):
            if corpus.split == "train":
                sizes.setdefault(corpus.pair, {})[number] = corpus.kept
        budget, caps = self.budget, dict[int, int]()
        for name in budget.max_sentences if isinstance(budget.max_sentences, dict) else ():
            if name not in sizes:
                raise CematError(
                    f"`max_sentences:` names {name}, which {self.name!r} has no training rows of. "
                    f"{suggest(name, sizes)}"
                )
        for pair, rows in sizes.items():
            if cap := budget.cap(tuple(pair.split("-"))):
                total = sum(rows.values())
                ends = (end * cap // total for end in accumulate(rows.values(), initial=0))
                caps |= zip(rows, (end - start for start, end in pairwise(ends)), strict=True)
        return [caps.get(number) for number in range(len(corpora))]

    def _text(
        self, corpus: Corpus, block: pa.RecordBatch, folder: str
    ) -> tuple[TextStage, TextOrigin]:
        """Return the stage of a corpus's text as it will be read, and where it comes from."""
        stage, has_text = corpus.stage or _likely_stage(block), "src_text" in block.column_names
        if has_text and stage != "bpe" and self.stage in ("raw", stage):
            return stage, "text"
        if stage != "raw" or self.stage == "tokenized":
            return "tokenized", "words"
        if not has_spans(block):
            raise CematError(
                f"{folder} has no text, and its ids cannot spell it, since cutting it into words "
                f"lost its spacing. {NO_TEXT_REMEDY}"
            )
        return "raw", "ids"

    def _dictionaries(self, manifest: Manifest) -> dict[str, str]:
        """Return the checksums of the dictionaries behind a set's links, by name."""
        induced = {name: sha for name, sha in manifest.assets.items() if name.startswith(INDUCED)}
        listed = {**manifest.settings.get("dictionaries", {}), **induced}
        return {f"{self.name}/{name}": str(sha) for name, sha in listed.items()}


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _load_manifest(folder: str) -> Manifest:
    if storage.is_url(folder) and "?" in folder:
        raise CematError(
            f"{folder}: an address with a query cannot name a folder. Give one without."
        )
    if not storage.is_file(path := storage.join(folder, MANIFEST_FILE)):
        raise CematError(
            f"{folder} holds no finished shards: there is no {MANIFEST_FILE}. Give `shards:` the "
            "whole folder that `cemat prepare` wrote. Paths are relative to the recipe."
        )
    return Manifest.from_bytes(read_intact(path), path)


def _send_text_files(manifest: Manifest, folder: str, assets: Assets) -> dict[str, str]:
    """Send the workers the files that turn a set's ids into text, and return their names."""

    def checked(name: str) -> bytes:
        content = read_intact(address := storage.join(folder, name))
        check_content(content, manifest.assets.get(name, ""), address)
        return content

    subwords = Path(json.loads(checked(TOKENIZERS_FILE)).get("subwords", CODES_FILE)).name
    return {
        name: assets.add(checked(name)) for name in (VOCABULARY_FILE, TOKENIZERS_FILE, subwords)
    }


def _first_block(corpus: Corpus, manifest: Manifest, folder: str) -> pa.RecordBatch:
    shard = corpus.shards[0]
    content = read_intact(address := storage.join(folder, shard.path))
    return next(blocks_in(content, address, shard, manifest.block_rows, manifest.keep_text))


def _likely_stage(block: pa.RecordBatch) -> TextStage:
    """Judge a corpus's stage by its first block, where its manifest is too old to say.

    It is taken for tokenized only if spaces part its text into as many words as are stored.
    """
    sides = [side for side in SIDES if f"{side}_text" in block.column_names]
    if has_spans(block) or not sides:
        return "raw"
    lines = [line for side in sides for line in block[f"{side}_text"].to_pylist()]
    counts = [n for side in sides for n in block[f"{side}_keys"].value_lengths().to_pylist()]
    is_in_words = counts == [len(TOKENIZED_WORD.findall(line)) for line in lines]
    return stage if (stage := guess_stage(lines)) == "bpe" or is_in_words else "raw"
