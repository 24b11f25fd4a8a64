"""Errors that a user can fix, as opposed to bugs in the program."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

from cemat.common.secrets import without_secrets

_TEXT = "icu4py", "jieba", "langcodes", "regex", "sacremoses", "sentencepiece", "sentencex"
_REMOTE = "aiohttp", "fsspec", "tenacity"
_FORMATS = "defusedxml", "openpyxl", "polib", "usfmtc"
_READERS = *_TEXT, *_REMOTE, *_FORMATS, "cachetools", "language_data", "xxhash"
_ALIGN = *_READERS, "anyascii", "numba", "opencc", "Stemmer"
_EXTRA_MODULES = {
    "pipeline": ("apache_beam", *_ALIGN, "ftfy", "py3langid"),
    "align": _ALIGN,
    "readers": _READERS,
    "remote": _REMOTE,
    "documents": ("lxml", "markdown_it", "mdit_py_plugins", "pdfminer"),
    "crawl": ("fastwarc", "resiliparse", "sentencex"),
    "dask": ("distributed",),
    "s3": ("s3fs",),
    "gcs": ("gcsfs",),
    "train": ("icu4py", "safetensors", "torch"),
    "translate": (*_TEXT, "sacrebleu", "safetensors", "torch"),
    "scoring": (*_TEXT, "fastchrf", "sacrebleu"),
    "text": _TEXT,
    "tokenizers": ("tokenizers", "transformers"),
    "ctranslate2": ("ctranslate2", *_TEXT, "sacrebleu"),
    "huggingface": ("tokenizers", "transformers"),
    "embeddings": ("sentence_transformers",),
    "wandb": ("wandb",),
    "rouge": ("rouge_score",),
    "kytea": ("Mykytea",),
    "fugashi": ("fugashi", "unidic_lite"),
}


class CematError(Exception):
    """Bad input or a bad request. The message names the cause and the remedy."""

    def __init__(self, *parts: object) -> None:
        super().__init__(*without_secrets(parts))


class DamagedError(CematError):
    """A file's content differs from what was written to it."""


class Faults:
    """A list of a user's mistakes, so that one message can name them all."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Add a `CematError` to the list instead of raising it."""
        try:
            yield
        except CematError as error:
            self._messages.append(str(error))

    def raise_any(self) -> None:
        if len(messages := list(dict.fromkeys(self._messages))) > 1:
            listed = " ".join(f"({n}) {message}" for n, message in enumerate(messages, 1))
            raise CematError(f"{len(messages)} things need mending. {listed}")
        if messages:
            raise CematError(messages[0])


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or else lists them all."""
    names = sorted(known)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}."


def missing_modules(extra: str) -> list[str]:
    """List the modules of a pip extra that are not installed."""
    return [module for module in _EXTRA_MODULES[extra] if find_spec(module) is None]


def require_extra(extra: str) -> None:
    """Raise an error with the install command unless a pip extra's modules are installed."""
    if missing := missing_modules(extra):
        raise CematError(
            f"This needs {', '.join(missing)}. Install with: pip install 'cemat[{extra}]' "
            f"(in a checkout: pip install -c constraints.txt '.[{extra}]')"
        )
