"""The sentence pairs of named documents, and what to tell of them: for `prepare` and `pair`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cemat.common.errors import CematError
from cemat.common.secrets import without_secrets
from cemat.pipeline.inputs.documents.names import match_by_name
from cemat.pipeline.inputs.entry import Pairing
from cemat.pipeline.inputs.reading import Source
from cemat.schemas.documents import NO_PARTNER, DocumentRecord
from cemat.schemas.pairs import Languages, base_language

if TYPE_CHECKING:
    from cemat.dictionaries.sentences.word_model import Knowledge

# These put no space between sentences.
_UNSPACED = "ja", "yue", "zh"
# Two documents with a smaller share of their sentences in pairs may be no translation.
LOW_YIELD = 0.2
# A shorter text, such as a name, may be the same in both languages.
_SHORTEST_COPY = 25
_NAMES_SHOWN = 5
_REMEDIES = {
    NO_PARTNER: "have no partner that could be read",
    "scan": "are scans with no text, and need OCR first",
    "garbled": "have a garbled text layer, and need OCR or their originals",
    "locked": "are locked, and need saving without a password",
    "damaged": "are damaged, or not what their suffix says",
    "unsupported": "are in a format that is not read, and need saving as .docx, .odt or .txt",
    "encoding": "do not decode, and need saving as UTF-8 (or `encoding:`, if all have another)",
    "too_large": "are too large, and need splitting",
    "empty": "hold no text",
}


class NamedDocument(NamedTuple):
    """A document's sentences, with the line of each. Lines skip one where a paragraph ends."""

    path: str
    sentences: Sequence[str]
    lines: Sequence[int]


class SentencePair(NamedTuple):
    """Two texts, the numbers of their sentences, and the probability that the pair is right."""

    texts: list[str]
    numbers: list[list[int]]
    score: float


class MatchedDocuments(NamedTuple):
    """Two documents and all their pairs, with the languages in alphabetical order."""

    languages: Languages
    documents: tuple[NamedDocument, NamedDocument]
    pairs: list[SentencePair]

    def record(self, corpus: str, min_score: float) -> DocumentRecord:
        kept = [pair.numbers for pair in self.pairs if pair.score >= min_score]
        return DocumentRecord(
            corpus,
            list(self.languages),
            [document.path for document in self.documents],
            [len(document.sentences) for document in self.documents],
            [sum(len(numbers[side]) for numbers in kept) for side in (0, 1)],
            None,
            [{"src": source, "tgt": target} for source, target in kept],
        )


def named_matches(
    readable: Sequence[Sequence[str]], files: int, languages: Languages
) -> list[tuple[int, int]]:
    """Match each side's paths by name. If there are only two `files`, they match as they are."""
    if files == 2 and all(readable):
        return [(0, 0)]
    return match_by_name((readable[0], readable[1]), (languages[0], languages[1]))


def matched_documents(
    sides: Sequence[Sequence[NamedDocument]],
    languages: Languages,
    given: Sequence[tuple[int, int]],
    sites: Sequence[Sequence[int]] | None,
    knowledge: "Knowledge",
    presplit: bool,
) -> Iterator[MatchedDocuments]:
    """Align the `given` matches and, if `sites` are given, those that content shows.

    presplit: a sentence's number is that of its line, so blank lines count.
    """
    from cemat.dictionaries.sentences.pairing import pair_sentences

    spaces = ["" if base_language(code) in _UNSPACED else " " for code in languages]
    for i, j, aligned in pair_sentences(sides, languages, given, sites, knowledge):
        documents, texts, numbers = (sides[0][i], sides[1][j]), [], []
        for document, space, bounds in zip(documents, spaces, aligned.groups.spans, strict=True):
            own = [n - 1 for n in document.lines] if presplit else range(len(document.lines))
            runs = list(map(slice, *(column.tolist() for column in bounds)))
            texts.append([space.join(document.sentences[run]) for run in runs])
            numbers.append([list(own[run]) for run in runs])
        rows = (map(list, zip(*columns, strict=True)) for columns in (texts, numbers))
        is_translated = [a != b or len(a) < _SHORTEST_COPY for a, b in zip(*texts, strict=True)]
        scores = (aligned.scores * is_translated).round(4).tolist()
        yield MatchedDocuments(languages, documents, list(map(SentencePair, *rows, scores)))


def unmatched(
    sides: Sequence[Sequence[NamedDocument]],
    languages: Languages,
    matches: Iterable[MatchedDocuments],
) -> list[tuple[str, NamedDocument]]:
    """List the documents that are in no match, each with its language."""
    taken = {document.path for match in matches for document in match.documents}
    return [
        (language, document)
        for language, side in zip(languages, sides, strict=True)
        for document in side
        if document.path not in taken
    ]


def single_record(
    corpus: str, language: str, path: str, sentences: int, fault: str
) -> DocumentRecord:
    """Return the record of a document that is in no match."""
    return DocumentRecord(corpus, [language], [path], [sentences], [0], fault, [])


def short_paths(sources: Sequence[Source]) -> list[str]:
    """Name each document by its language, and its path below the folder that its side shares."""
    sides = defaultdict(list)
    for source in sources:
        sides[source.languages[0]].append(shown_path(source))
    shared = {code: os.path.commonprefix(paths).rfind("/") + 1 for code, paths in sides.items()}  # noqa: RUF071
    return [f"{s.languages[0]}/{shown_path(s)[shared[s.languages[0]] :]}" for s in sources]


def shown_path(source: Source) -> str:
    return without_secrets(source.paths[0]).encode(errors="replace").decode()


def document_warnings(records: Iterable[DocumentRecord]) -> Iterator[str]:
    """Count and name the documents that gave no pairs, or few."""
    named, total = defaultdict[str, list[str]](list), 0
    for record in records:
        total += len(record.paths)
        if record.fault:
            named[record.fault] += record.paths
        elif record.share < LOW_YIELD:
            named[""].append(" with ".join(record.paths))
    for fault, paths in sorted(named.items()):
        listed = ", ".join(paths[:_NAMES_SHOWN]) + ", …" * (len(paths) > _NAMES_SHOWN)
        if fault:
            yield f"{len(paths):,} of {total:,} documents {_REMEDIES[fault]}: {listed}."
        else:
            yield (
                f"Under {LOW_YIELD:.0%} of the sentences are in pairs in {len(paths):,} of the "
                f"matches, which may be wrong, or not translated: {listed}."
            )


def no_pairs_error(
    records: Sequence[DocumentRecord], pairing: Pairing, by_content: str, min_score: str
) -> CematError:
    """Say why documents gave no pair. The last two are how the user would write those settings."""
    if not any(record.sentences[0] for record in records):
        advice = "None could be read."
    elif not all(record.fault for record in records):
        advice = f"Check that the matches are translations, or lower {min_score}."
    elif not pairing.by_content:
        advice = f"Give partners the same name, apart from their languages, or use {by_content}."
    else:
        advice = "Give a word list, or an aligner or pairs of the two languages, to start from."
    return CematError(
        " ".join(["The documents gave no pair.", *document_warnings(records), advice])
    )
