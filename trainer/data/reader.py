"""The reading of a corpus's blocks into the examples that an objective wants."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.schemas.lexicon import Lexicon
from cemat.schemas.manifest import Corpus
from cemat.schemas.pairs import Direction
from cemat.schemas.rows import SIDES
from cemat.schemas.vocabulary import BOS, EOS, Vocabulary
from cemat.trainer.data.copying import Copying
from cemat.trainer.data.examples import COLUMNS, Examples, LinkField, read_examples, subword_links
from cemat.trainer.data.recombination import aligned_substitution, crossover
from cemat.trainer.data.streams import Reads


@dataclass(frozen=True, slots=True)
class Reader:
    """A callable that turns rows of a block into examples, in the form that an objective wants.

    lexicon: set if the examples need links.
    unaligned: every source word that the lexicon has gets a link, with no target word.
    all_links: training rows get every link, with those between longer words marked `IS_CONTENT`.
    passage_tokens: sentences that follow each other in a document are joined, up to this length.
    substitution, crossover: the rates at which `recombined` makes new pairs. They need `all_links`.
    recombine_until: the fraction of a run after which those two stop.
    copying: what puts things to copy into the pairs.
    """

    reads: Reads = "all"
    lexicon: Lexicon | None = None
    unaligned: bool = False
    passage_tokens: int | None = None
    all_links: bool = False
    substitution: float = 0
    crossover: float = 0
    recombine_until: float = 1
    copying: Copying | None = None

    def with_max_length(self, max_length: int) -> "Reader":
        """Return a reader whose passages have at most `max_length` subwords."""
        most = self.passage_tokens and min(self.passage_tokens, max_length)
        return replace(self, passage_tokens=most)

    def recombined(
        self, window: Examples, vocabulary: Vocabulary, rng: np.random.Generator, passes: float
    ) -> Examples:
        """Return the examples to train on in place of those read, after so many `passes`."""
        if self.crossover:
            window = crossover(window, self.crossover, rng)
        if self.substitution:
            window = aligned_substitution(window, self.substitution, vocabulary, rng)
        return self.copying(window, rng, passes) if self.copying else window

    def __call__(
        self,
        block: pa.RecordBatch,
        rows: Array,
        corpus: Corpus,
        direction: Direction,
        vocabulary: Vocabulary,
    ) -> Examples:
        """Return an example for each of these rows, or for each passage that one of them opens."""
        tags = vocabulary.tags[direction[0]], vocabulary.tags[direction[1]]
        documents = block["document"]
        block = block.select([name for name in block.column_names if name.endswith(COLUMNS)])
        if len(corpus.languages) == 1 or self.reads == "sentences":
            side = _one_side(block, corpus.languages.index(direction[1]))
            if self.passage_tokens and documents.null_count < len(block):
                whole = read_examples(side, tags, False, None, vocabulary)
                return passages(whole, documents, rows, self.passage_tokens)
            target_tags = tags[1], tags[1]
            sentences = read_examples(side.take(rows), target_tags, False, self.lexicon, vocabulary)
            return replace(sentences, tags=np.tile(tags, (len(rows), 1)))
        block, swap = block.take(rows), direction[0] > direction[1]
        examples = read_examples(
            block, tags, swap, None if self.unaligned else self.lexicon, vocabulary
        )
        if (self.copying or self.all_links) and corpus.split == "train":
            examples = replace(examples, links=subword_links(block, swap, vocabulary))
        if self.unaligned:
            words = read_examples(
                _one_side(block, swap), (tags[0], tags[0]), False, self.lexicon, vocabulary
            )
            examples = replace(examples, links=words.links)
        return with_source_tag(examples) if corpus.tagged else examples


def _one_side(block: pa.RecordBatch, number: int) -> pa.RecordBatch:
    """Return one side of a block as a monolingual block."""
    names = [name for name in block.column_names if name.startswith(SIDES[number])]
    return block.select(names).rename_columns([SIDES[0] + name[3:] for name in names])


def with_source_tag(examples: Examples) -> Examples:
    """Prepend `<s>` to each source, for tagged back-translation (Caswell et al., 2019).

    No text is ever encoded as `<s>`, so the tag is unambiguous.
    """
    source, links = examples.source, examples.links.values.copy()
    links[:, : LinkField.SOURCE_END + 1] += 1
    tagged = Ragged.from_lengths(
        np.insert(source.values, source.offsets[:-1], BOS), source.lengths + 1
    )
    return replace(examples, source=tagged, links=examples.links.with_values(links))


def passages(sentences: Examples, documents: pa.Array, rows: Array, most: int) -> Examples:
    """Join a document's sentences into passages, and return those that begin at one of `rows`.

    A passage has `</s>` between its sentences, and grows up to `most` subwords.
    """
    ids, opens, length, before = sentences.source, np.ones(len(sentences), bool), 0, None
    for row, (size, document) in enumerate(zip(ids.lengths, documents.to_pylist(), strict=True)):
        opens[row] = document is None or document != before or length + 1 + size > most
        length, before = size if opens[row] else length + 1 + size, document
    firsts = np.flatnonzero(opens)
    values = np.insert(ids.values, ids.offsets[:-1][~opens], EOS)
    joined = Ragged.from_lengths(values, np.add.reduceat(ids.lengths + ~opens, firsts))
    words = np.add.reduceat(sentences.words, firsts)
    whole = replace(sentences.take(firsts), source=joined, target=joined, words=words)
    return whole.take(firsts.searchsorted(rows[opens[rows]]))
