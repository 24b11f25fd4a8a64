"""Making the job's codes and vocabulary: learned, read from files, or reused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cemat.common.errors import CematError
from cemat.common.files import fingerprint
from cemat.pipeline.steps.count import WordCounts
from cemat.pipeline.steps.job import Job
from cemat.pipeline.workspace.store import Store, once_per_worker
from cemat.schemas.text_setup import text_files, vocabulary_fingerprint
from cemat.schemas.vocabulary import VOCABULARY_FILE, Vocabulary
from cemat.text.bpe.learn import language_weights
from cemat.text.encoder import SubwordEncoder
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.commonest import CommonestWords, in_batches
from cemat.text.subwords.model import LineModel, SubwordModel, WordModel
from cemat.text.subwords.registry import subword_model
from cemat.text.tokenizers.registry import save_tokenizers
from cemat.text.words import presegmented_pieces


@dataclass(frozen=True, slots=True)
class TextSetup:
    """The files that turn text into ids.

    files: each file's name in the store, keyed by its name in the output.
    pieces: a hash of all that a text's ids depend on. Adding a language's tag does not change it.
    """

    files: dict[str, str]
    fingerprint: str
    pieces: str


def make_vocabulary(counts: Mapping[str, WordCounts], job: Job, store: Store) -> TextSetup:
    """Learn or load the subword model and the vocabulary, and store them with the tokenizers.

    The vocabulary gains a tag for each of the job's languages that lacks one.
    """
    tokenizers = job.tokenizers | {language: job.tokenizer(language) for language in counts}
    is_fixed = VOCABULARY_FILE in job.vocabulary.files

    def make() -> TextSetup:
        models = {s.model: s.model for s in tokenizers.values() if s.model}
        with store.as_folder(job.vocabulary.files | models) as folder:
            vocabulary = Vocabulary.load(folder) if is_fixed else _build(counts, folder, job, store)
            if len(grown := vocabulary.with_languages(counts)) > len(vocabulary):
                grown.save(folder)
            save_tokenizers(
                folder,
                {
                    c: replace(s, model=s.model and str(folder / s.model))
                    for c, s in tokenizers.items()
                },
                job.vocabulary.model_file,
            )
            files = {name: store.put((folder / name).read_bytes()) for name in text_files(folder)}
            end = np.flatnonzero(vocabulary.is_piece).max(initial=0) + 1
            pieces = fingerprint([files[job.vocabulary.model_file], vocabulary.symbols[:end]])
            return TextSetup(files, vocabulary_fingerprint(folder, grown), pieces)

    inputs = list(counts) if is_fixed else counts, job.vocabulary, sorted(tokenizers.items())
    return store.cached("vocabulary", TextSetup, inputs, make)


def _build(counts: Mapping[str, WordCounts], folder: Path, job: Job, store: Store) -> Vocabulary:
    """Build the vocabulary of the folder's subword model, learning the model if there is none."""
    plan = job.vocabulary.settings
    sentences = {code: count.sentences for code, count in counts.items() if count.sentences}
    if not sentences:
        raise CematError(
            "The training corpora hold no text once they are cleaned. Check the files in the "
            "recipe. To train on a valid or test set, write "
            "`cleaning: {remove_valid_and_test: false}`."
        )
    alphabet: set[str] = set()
    words, total = CommonestWords(plan.max_words), 0
    for language, weight in language_weights(sentences, plan.temperature).items():
        alphabet.update(counts[language].alphabet)
        own = CommonestWords(plan.max_words)
        for batch, numbers in in_batches(counts[language].read(store)):
            own.extend(batch, numbers)
            total += int(np.sum(numbers))
        words.add(own, weight)
    path = folder / job.vocabulary.model_file
    if isinstance(plan, SubwordModel) and not path.exists():
        plan.suited_to(total, len(alphabet)).learn(words.pop_all(), path)
    if issubclass(kind := subword_model(path.name), LineModel):
        return kind.vocabulary(path)
    assert issubclass(kind, WordModel)
    return Vocabulary.of_pieces(kind.pieces(path, alphabet))


@once_per_worker(1)
def _encoders(key: tuple[str, str, str], store: Store) -> tuple[SubwordEncoder, SubwordEncoder]:
    """Load the encoder for whole words, and the one for words already cut into pieces."""
    vocabulary, file, model = key
    with store.as_folder({VOCABULARY_FILE: vocabulary, file: model}) as folder:
        kind = subword_model(file)
        assert issubclass(kind, WordModel)
        encoder = SubwordEncoder(Vocabulary.load(folder), kind.load(folder / file))
    return encoder, SubwordEncoder(encoder.vocabulary, presegmented_pieces)


def load_encoder(
    setup: TextSetup, job: Job, store: Store, already_cut: bool = False
) -> SubwordEncoder:
    """Return the job's subword encoder, or with `already_cut` the one for text in BPE.

    It is loaded once per worker and vocabulary, so its cache of words serves many shards.
    """
    return _encoders(_encoder_key(setup, job), store)[already_cut]


@once_per_worker(1)
def _line_encoder(key: tuple[str, str, str], store: Store) -> LineEncoder:
    vocabulary, file, model = key
    with store.as_folder({VOCABULARY_FILE: vocabulary, file: model}) as folder:
        kind = subword_model(file)
        assert issubclass(kind, LineModel)
        return LineEncoder(Vocabulary.load(folder), kind.load(folder / file))


def load_line_encoder(setup: TextSetup, job: Job, store: Store) -> LineEncoder:
    """Return the encoder of the job's line model, which is loaded once per worker."""
    return _line_encoder(_encoder_key(setup, job), store)


def _encoder_key(setup: TextSetup, job: Job) -> tuple[str, str, str]:
    file = job.vocabulary.model_file
    return setup.files[VOCABULARY_FILE], file, setup.files[file]
