"""Making the job's codes and vocabulary: learned, read from files, or reused."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from cemat.pipeline.counts import WordCounts
from cemat.pipeline.plan import Job
from cemat.pipeline.text.bpe import Codes, Piece
from cemat.pipeline.text.encoder import Encoder
from cemat.pipeline.text.learn_bpe import balance_languages, learn_bpe
from cemat.schemas.errors import CematError
from cemat.schemas.lines import read_lines, without_final_blanks
from cemat.schemas.text_setup import CODES_FILE, save_tokenizers, vocabulary_fingerprint
from cemat.schemas.vocabulary import Vocabulary


def write_vocabulary(counts: Mapping[str, WordCounts], job: Job) -> str:
    """Write the files that turn text into ids. Returns their fingerprint."""
    given = job.vocabulary
    if given.reuse:
        codes = Codes.load(Path(given.reuse, CODES_FILE))
        vocabulary = Vocabulary.load(Path(given.reuse)).with_languages(job.languages)
    elif given.codes and given.symbols:
        codes = Codes.load(Path(given.codes))
        vocabulary = Vocabulary.build(read_symbols(Path(given.symbols)), job.languages)
    else:
        words = _balanced_counts(counts, given.temperature)
        codes = Codes.load(Path(given.codes)) if given.codes else _learn(words, job)
        vocabulary = Vocabulary.build(all_pieces(codes, set("".join(words))), job.languages)
    codes.save(job.staged / CODES_FILE)
    vocabulary.save(job.staged)
    save_tokenizers(job.staged, job.tokenizers)
    return vocabulary_fingerprint(job.staged)


@lru_cache(maxsize=1)
def load_encoder(folder: Path, fingerprint: str, reference: bool) -> Encoder:
    """One encoder, and so one cache of words, per worker and vocabulary."""
    return Encoder.load(folder, reference)


def _balanced_counts(counts: Mapping[str, WordCounts], temperature: float) -> dict[str, int]:
    sentences = {code: count.sentences for code, count in counts.items() if count.sentences}
    if not sentences:
        raise CematError("The training corpora hold no text. Check the files in the recipe.")
    words = {language: counts[language].in_training() for language in sentences}
    return balance_languages(words, sentences, temperature)


def _learn(words: Mapping[str, int], job: Job) -> Codes:
    merges = job.vocabulary.merges or 0
    if job.reference:
        from cemat.pipeline.text import reference_bpe

        return reference_bpe.learn(words, merges)
    return learn_bpe(words, merges)


def all_pieces(codes: Codes, alphabet: set[str]) -> list[Piece]:
    """Every piece that the codes can make of the alphabet: only a new character is unknown."""
    characters = [(character, ends) for character in sorted(alphabet) for ends in (False, True)]
    return list(dict.fromkeys([*characters, *codes.pieces()]))


def read_symbols(path: Path) -> Iterator[Piece]:
    """The pieces of a `symbol count` file, as fairseq and subword-nmt write it, in its order."""
    for number, line in enumerate(without_final_blanks(read_lines(path)), 1):
        entry = line.removesuffix(" #fairseq:overwrite").rstrip(" ").replace("\t", " ")
        symbol, _, count = entry.rpartition(" ")
        if not symbol or not count.isdigit():
            raise CematError(
                f"{path}:{number}: expected `symbol count`, found {line!r}. "
                "Give a fairseq dict.txt or the output of `subword-nmt get-vocab`."
            )
        continues = symbol.endswith("@@") and symbol != "@@"
        yield symbol.removesuffix("@@") if continues else symbol, not continues
