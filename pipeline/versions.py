"""The versions of the pipeline's steps, code and libraries."""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import cemat.common
import cemat.dictionaries
import cemat.pipeline
import cemat.schemas
import cemat.text
from cemat.common.errors import CematError
from cemat.common.files import digest


class StepVersion(NamedTuple):
    """A step's own version, and the libraries whose versions can change what it writes."""

    number: int
    libraries: tuple[str, ...] = ()


_CRAWL = "fastwarc", "py3langid", "regex", "resiliparse", "sentencex"
_READERS = "ftfy", "language_data", "openpyxl", "polib", "py3langid", "usfmtc"
_DOCUMENTS = "lxml", "markdown-it-py", "pdfminer.six", "regex", "sentencex"
_TOKENIZERS = "fugashi", "icu4py", "jieba", "kytea", "sacremoses", "unidic-lite"
_LINE_MODELS = "sentencepiece", "tokenizers"
_WORD_FORMS = "anyascii", "opencc", "pystemmer"

# Raise a step's number whenever the same inputs give another result: earlier results are reused
# until then. tests/pipeline/test_step_versions.py notices most such changes.
STEP_VERSIONS = {
    "index": StepVersion(2),
    "read": StepVersion(8, ("langcodes", *_READERS, *_DOCUMENTS, *_LINE_MODELS)),
    "teach": StepVersion(1, ("py3langid", "regex")),
    "read_crawl": StepVersion(6, ("langcodes", *_CRAWL)),
    "partition_pages": StepVersion(1, ("langcodes", "language_data")),
    "pair": StepVersion(1, ("icu4py", "langcodes", "language_data", *_WORD_FORMS)),
    "clean": StepVersion(1, ("ftfy", "icu4py", "py3langid", "regex", "sacremoses")),
    "hash_test_sets": StepVersion(2, ("regex", "sentencex")),
    "partition_hashes": StepVersion(1),
    "partition_bands": StepVersion(2, ("regex",)),
    "find_duplicates": StepVersion(2),
    "deduplicate": StepVersion(3, ("regex",)),
    "score": StepVersion(3, ("sentence-transformers",)),
    "tokenize": StepVersion(2, _TOKENIZERS),
    "find_words": StepVersion(1, ("icu4py",)),
    "aligner": StepVersion(4, ("icu4py", *_WORD_FORMS)),
    "count_bundle": StepVersion(3),
    "count_words": StepVersion(2),
    "vocabulary": StepVersion(3),
    "lexicon": StepVersion(4, ("pyarrow", *_TOKENIZERS, *_WORD_FORMS, *_LINE_MODELS)),
    "align": StepVersion(3, ("icu4py", *_WORD_FORMS)),
    "encode": StepVersion(6, ("icu4py", "pyarrow", *_LINE_MODELS)),
}


def step_key(step: str, program: Mapping[str, str]) -> list[object]:
    """Return what a step's results depend on besides its arguments.

    program: the launcher's `program_versions`.
    """
    number, libraries = STEP_VERSIONS[step]
    return [step, number, {name: program.get(name) for name in ("Unicode", *libraries)}]


@cache
def program_versions() -> dict[str, str]:
    """Return a hash of the pipeline's code, and the versions of Unicode and of its libraries."""
    packages = cemat.common, cemat.dictionaries, cemat.pipeline, cemat.schemas, cemat.text
    folders = (Path(package.__path__[0]) for package in packages)
    code = b"".join(p.read_bytes() for folder in folders for p in sorted(folder.rglob("*.py")))
    versions = {"cemat": digest(code)[:16], "Unicode": unicodedata.unidata_version}
    for library in sorted({name for step in STEP_VERSIONS.values() for name in step.libraries}):
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def check_same_program(launcher: dict[str, str]) -> None:
    """Raise `CematError` if this worker has another version of anything than the launcher.

    A worker may lack a library, since the job may not need it.
    """
    for name, here in program_versions().items():
        if launcher.get(name, here) != here:
            raise CematError(
                f"A worker has {name} {here}, but the job was started with {launcher[name]}. "
                "Install the same versions on both, from one checkout and its constraints.txt."
            )
