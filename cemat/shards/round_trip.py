"""How much text would not come back as it was typed, even from a model that had it by heart."""

import unicodedata
from collections.abc import Iterator

from cemat.schemas.manifest import Manifest, Shard
from cemat.schemas.rows import SIDES
from cemat.schemas.shards import ShardFolder
from cemat.text.codec import load_codec

# A language's sample is this many lines. One with fewer in its chosen shard is not judged.
SAMPLE_LINES = 100


def as_typed(line: str) -> str:
    """Return a line in NFC, with one space for each run of spaces and control characters."""
    plain = "".join(" " if unicodedata.category(c) == "Cc" else c for c in line)
    return unicodedata.normalize("NFC", " ".join(filter(None, plain.split(" "))))


def sampled_shards(manifest: Manifest, corpora: set[str]) -> dict[str, tuple[Shard, str]]:
    """Choose for each language the largest first shard of these training corpora, and its side."""
    found = (
        (shard, side, language)
        for corpus in manifest.corpora
        if manifest.keep_text and corpus.split == "train" and corpus.name in corpora
        for shard in corpus.shards[:1]
        for side, language in zip(SIDES, corpus.languages, strict=False)
        if shard.rows >= SAMPLE_LINES
    )
    return {code: (shard, side) for shard, side, code in sorted(found, key=lambda f: f[0].rows)}


def changed_shares(
    shards: ShardFolder, sampled: dict[str, tuple[Shard, str]]
) -> Iterator[tuple[str, float]]:
    """Yield each language with the share of its sample that its ids do not spell as typed."""
    codec, ids = load_codec(shards.text_folder), shards.vocabulary.model_ids
    for language, (shard, side) in sorted(sampled.items()):
        block = shards.block(shard, 0)
        rows = block.take(list(range(0, len(block), len(block) // SAMPLE_LINES)))
        pairs = zip(rows[f"{side}_ids"].to_pylist(), rows[f"{side}_text"].to_pylist(), strict=True)
        changed = sum(
            as_typed(codec.decode(ids[own].tolist(), language)) != as_typed(t) for own, t in pairs
        )
        yield language, changed / len(rows)
