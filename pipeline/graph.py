"""The Beam graph. Elements describe blocks; the workers read and write the blocks themselves.

sources ─ cut ─ tokenize ─┬─ count ─ sum per language ─ vocabulary, lexicon ─┐
                          └──────────────────────────────────────────────── encode ─ manifest
"""

from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam

from cemat.pipeline.assets import write_assets
from cemat.pipeline.blocks import cut_source, tokenize_block
from cemat.pipeline.counts import add_word_counts, count_words
from cemat.pipeline.encode import encode_block
from cemat.pipeline.ledger import write_manifest
from cemat.pipeline.plan import Job, Source


def build_graph(
    pipeline: beam.Pipeline,
    job: Job,
    sources: Sequence[Source],
    work: Callable[..., Any] = beam.Map,
) -> None:
    """`work` makes the transform for a heavy function, and must behave like `beam.Map`."""
    blocks = (
        pipeline
        | "Sources" >> beam.Create(sources)
        | "Cut" >> work(cut_source, job)
        | "Blocks" >> beam.FlatMap(lambda blocks: blocks)
        | "Spread" >> beam.Reshuffle()
        | "Tokenize" >> work(tokenize_block, job)
    )
    assets = beam.pvalue.AsSingleton(
        blocks
        | "Count" >> beam.FlatMap(count_words, job)
        | "SumPerLanguage" >> beam.CombinePerKey(add_word_counts)
        | "AllLanguages" >> beam.combiners.ToDict()
        | "VocabularyAndLexicon" >> work(write_assets, job)
    )
    (
        blocks
        | "Encode" >> work(encode_block, job, assets)
        | "AllShards" >> beam.combiners.ToList()
        | "Manifest" >> work(write_manifest, job, assets)
    )
