"""Where sentences end, and whether a plain one gives what `--raw` gives, in every language at hand.

The rules were written on the first half of the lines, and the second is scored.
"""

import re
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path

import regex
import sentencex
from icu4py.breakers import SentenceBreaker

import cemat
from cemat.text.sentences import split_sentences
from cemat.translation.losses import LineWarning
from harness import data_folder, lines, ntrex, prepare, train
from real_text_cases import with_warnings

Splitter = Callable[[str, str], list[str]]
SPLITTERS: dict[str, Splitter] = {
    "ours": split_sentences,
    "sentencex": lambda text, language: sentencex.segment(language, text),
    "ICU": lambda text, language: list(SentenceBreaker(text, f"{language}@ss=standard")),
}
_HAS_STOP = regex.compile(r"[\p{STerm};][\p{Pe}\p{Pf}\p{Pi}\"' ]*$")
# Words, numbers and the usual punctuation, with a stop at the end alone.
_PLAIN = regex.compile(
    r"""[\p{L}\d"“„«「]
    (?:[\p{L}\p{M}\d\ \xa0,;:'"’‘“”„«»()%$£€–，、،၊「」-]
    |(?<=\d)[./](?=\d)|(?<=\b\d\d?)\.\ (?=\p{Ll}))*
    \p{STerm}["”“»」]?""",
    regex.VERBOSE,
)


def is_plain(line: str) -> bool:
    """Say whether a line is one sentence in its usual case, without asking the layer."""
    words = regex.findall(r"\p{L}+", line)
    is_usual = 2 * sum(word[0].isupper() for word in words) <= len(words)
    return is_usual and bool(_PLAIN.fullmatch(line)) and not re.search(r"[;:] +[Α-Ω«]", line)


def texts(data: Path) -> dict[str, list[str]]:
    files = {code: path for corpus in ntrex(data) for code, path in corpus.items()}
    files |= {"si": data / "sites/seed.si.gz", "hsb": data / "sorbian/devel_test.hsb.gz"}
    for path in sorted(data.glob("americasnlp/dev.*.gz")):
        files.setdefault(path.name.split(".")[2], path)
    return {code: (own := lines(path))[len(own) // 2 :] for code, path in files.items()}


def ends_found(split: Splitter, text: list[str], language: str) -> tuple[int, int, int]:
    """Join the lines that have a stop, eight to a paragraph. Count right, further and lost ends."""
    text, counts = [line.strip() for line in text if _HAS_STOP.search(line)], (0, 0, 0)
    for start in range(0, len(text), 8):
        known = text[start : start + 8]
        found = split(("" if language in ("ja", "zh") else " ").join(known), language)
        right, ours = (
            set(accumulate(len("".join(sentence.split())) for sentence in side[:-1]))
            for side in (known, found)
        )
        more = len(right & ours), len(ours - right), len(right - ours)
        counts = tuple(map(sum, zip(counts, more, strict=True)))
    return counts


def shown(right: int, further: int, lost: int) -> str:
    return f"{right / max(right + further, 1):.1%} / {right / max(right + lost, 1):.1%}"


def ntrex_model(data: Path, folder: Path, steps: int) -> cemat.Translator:
    """Train a model between English and each other language."""
    prepare(ntrex(data), out=folder / "shards", vocabulary={"sentencepiece": 16_000})
    flags = "--objective", "at", "--max-steps", steps
    return cemat.Translator(train(folder / "shards", folder / "run", *flags))


def same_as_raw(model: cemat.Translator, text: list[str], language: str) -> str:
    target = "de" if language == "en" else "en"
    translate = partial(model.translate, source=language, target=target, beam=1)
    plain = [line for line in text if is_plain(line)]
    outputs, unknown = with_warnings(translate, plain, "never learned")
    is_same = list(map(str.__eq__, outputs, translate(plain, raw=True)))
    others = sum(not same and number not in unknown for number, same in enumerate(is_same))
    return f"{len(plain)} | {sum(is_same)} | {len(plain) - sum(is_same) - others} | {others}"


if __name__ == "__main__":
    data = data_folder("ntrex", "sites", "sorbian", "americasnlp")
    print("language", *(f"{name}: precision / recall" for name in SPLITTERS), sep=" | ")
    rows = {
        code: [ends_found(split, text, code) for split in SPLITTERS.values()]
        for code, text in texts(data).items()
    }
    rows["all"] = [tuple(map(sum, zip(*column))) for column in zip(*rows.values())]  # noqa: B905
    for code, row in rows.items():
        print(code, *(shown(*counts) for counts in row), sep=" | ")
    warnings.simplefilter("ignore", LineWarning)
    with tempfile.TemporaryDirectory() as folder:
        model = ntrex_model(data, Path(folder), 1_000)
        print("language | plain lines | as raw | told of unknown characters | others")
        for code, text in texts(data).items():
            if any(name.startswith(f"{code}-") for name in model.directions):
                print(code, same_as_raw(model, text, code), sep=" | ", flush=True)
