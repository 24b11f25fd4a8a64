"""subword-nmt itself behind this package's interfaces, for `prepare --reference`."""

import io
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr

from subword_nmt import apply_bpe, learn_bpe

from cemat.pipeline.text.bpe import Codes


def learn(counts: Mapping[str, int], merges: int) -> Codes:
    codes = io.StringIO()
    with redirect_stderr(io.StringIO()):
        lines = (f"{word} {count}" for word, count in counts.items())
        learn_bpe.learn_bpe(lines, codes, merges, is_dict=True)
    rows = (line.split(" ") for line in codes.getvalue().split("\n")[1:-1])
    return Codes(tuple((left, right) for left, right in rows))


def segmenter(codes: Codes) -> Callable[[str], list[str]]:
    if not codes.merges:
        return list  # subword-nmt cannot read codes that hold no merge.
    bpe = apply_bpe.BPE(io.StringIO(codes.text), separator="")
    return lambda word: list(bpe.segment_tokens([word]))
