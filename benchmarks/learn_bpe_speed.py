"""Learning 32,000 merges: the time beside subword-nmt, and the memory at the cap on words."""

import io
import resource
import time
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from subword_nmt import learn_bpe as subword_nmt

from cemat.pipeline.runners.workers import collect_garbage_rarely
from cemat.text.bpe.learn import learn_bpe
from cemat.text.subwords.commonest import CommonestWords
from cemat.text.subwords.model import VocabularySettings
from cemat.text.tokenizers.jieba import Jieba
from cemat.text.tokenizers.moses import Moses
from cemat.text.tokenizers.tokenizer import load_tokenizer
from harness import data_folder, lines, multi30k, wmt

MERGES = 32_000
LANGUAGES = "de", "en", "fi", "cs", "tr", "ru", "bg", "hi", "zh"
DRAWS = 500_000


def beside_subword_nmt(data: Path) -> None:
    counts = Counter[str]()
    for corpus in (multi30k(data, "train", "de"), wmt(data, "train", "de")):
        for code, path in corpus.items():
            for words in load_tokenizer(code, Moses())(lines(path)).tolist():
                counts.update(words)
    started = time.process_time()
    ours = learn_bpe(counts, MERGES)
    our_seconds, started, theirs = time.process_time() - started, time.process_time(), io.StringIO()
    with redirect_stderr(io.StringIO()):
        subword_nmt.learn_bpe((f"{w} {n}" for w, n in counts.items()), theirs, MERGES, is_dict=True)
    their_seconds = time.process_time() - started
    print(f"{len(counts):,} distinct words, {len(ours.merges):,} merges")
    print(f"The codes are {'the same' if ours.text == theirs.getvalue() else 'DIFFERENT'}")
    print(
        f"ours {our_seconds:.1f} s, subword-nmt {their_seconds:.1f} s: "
        f"{their_seconds / our_seconds:.0f}×"
    )


def made_up_words(data: Path, language: str) -> pa.Array:
    """Return distinct words that each join the start of one NTREX word to the whole of another."""
    tokenize = load_tokenizer(language, Jieba() if language == "zh" else Moses())
    real = tokenize(lines(data / f"ntrex/newstest2019.{language}.gz")).distinct
    first, second = map(real.take, np.random.default_rng(0).integers(len(real), size=(2, DRAWS)))
    return pc.binary_join_element_wise(pc.utf8_slice_codeunits(first, 0, 4), second, "").unique()


def at_the_cap(data: Path) -> None:
    """Learn from as many words as a recipe allows by default, with counts by Zipf's law."""
    limit = VocabularySettings().max_words
    words = CommonestWords(limit)
    for language in LANGUAGES:
        own, made_up = CommonestWords(limit), made_up_words(data, language)
        own.extend(made_up, 10**7 // np.arange(1, len(made_up) + 1))
        words.add(own, 1.0)
    counts, started = words.pop_all(), time.process_time()
    learn_bpe(counts, MERGES)
    print(
        f"{len(counts):,} made-up words of {sum(map(len, counts)):,} characters in four scripts: "
        f"{time.process_time() - started:.0f} s, and the process peaks at "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    data = data_folder("multi30k", "wmt", "ntrex")
    collect_garbage_rarely()
    at_the_cap(data)
    beside_subword_nmt(data)
