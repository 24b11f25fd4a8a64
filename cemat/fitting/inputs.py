"""The recipe that the arguments of `cemat fit` stand for, before anything is chosen."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cemat.common.errors import CematError
from cemat.common.secrets import without_secrets
from cemat.common.yaml_files import read_yaml
from cemat.pipeline.inputs.documents.formats import is_document, is_text
from cemat.pipeline.inputs.files import format_of
from cemat.pipeline.inputs.paths import expand_variables, locate
from cemat.pipeline.recipe import load_recipe

Data = dict[str, Any]


@dataclass(frozen=True, kw_only=True, slots=True)
class FitRequest:
    """What `cemat fit` was asked for. Every path is absolute, or a URL.

    files, valid, test: a file for each side, or one for both. `files` may be one recipe.
    monolingual: each text's language, if it is not the target's, and its file.
    read_as: further keys of the entries for `files`, `valid` and `test`.
    """

    files: list[str]
    source: str | None
    target: str | None
    both: bool
    valid: list[str]
    test: list[str]
    monolingual: list[list[str]]
    word_lists: list[str]
    read_as: Data
    init: str | None
    max_minutes: float | None
    seed: int

    @property
    def own_recipe(self) -> str | None:
        return self.files[0] if self.files[0].lower().endswith((".yaml", ".yml")) else None


def absolute(path: str) -> str:
    """Resolve a path of the command line, so that it holds from any folder."""
    return locate(path, Path.cwd())


def monolingual_text(argument: str) -> list[str]:
    """Split `LANGUAGE=FILE` or `FILE` into its language, or "", and its absolute path."""
    language, has_mark, path = argument.partition("=")
    is_labelled = has_mark and language.replace("-", "").replace("_", "").isalnum()
    return [language, absolute(path)] if is_labelled else ["", absolute(argument)]


def draft_recipe(request: FitRequest) -> Data:
    """Return the user's recipe, or one for the user's files, with all that the flags add."""
    if request.own_recipe:
        recipe = _own_recipe(request.files)
    else:
        recipe = {"corpora": [_bitext("train", request.files, request)]}
    for split, files in (("valid", request.valid), ("test", request.test)):
        recipe["corpora"] += [_bitext(split, files, request) | {"split": split}] if files else []
    for number, (language, path) in enumerate(request.monolingual, 1):
        recipe["corpora"].append(_monolingual(f"text-{number}", language or request.target, path))
    if request.word_lists:
        own = recipe.get("word_lists", [])
        recipe["word_lists"] = [*([own] if isinstance(own, str) else own), *request.word_lists]
    if request.init:
        if "vocabulary" in recipe:
            warnings.warn(
                "The vocabulary of --init is used in place of the recipe's.", stacklevel=2
            )
        recipe["vocabulary"] = {"reuse": request.init}
    return recipe


def with_variables(recipe: Data) -> tuple[Data, dict[str, str]]:
    """Return a recipe with a variable for each secret of its URLs, and the variables' values."""
    names: defaultdict[str, str] = defaultdict(lambda: f"CEMAT_SECRET_{len(names) + 1}")
    hidden = without_secrets(recipe, lambda secret: f"${{{names[secret]}}}")
    return hidden, {name: expand_variables(secret) for secret, name in names.items()}


def _own_recipe(files: Sequence[str]) -> Data:
    if len(files) > 1:
        raise CematError(f"{files[0]} is a recipe, so list {files[1]} in it.")
    path = Path(files[0])
    base = locate(load_recipe(path).base, path.parent)
    recipe: Data = read_yaml(path)
    return recipe | {"corpora": recipe.get("corpora", []), "base": base}


def _bitext(name: str, files: Sequence[str], request: FitRequest) -> Data:
    """Return the entry for a file of each side, or for one file that has both."""
    if not (request.source and request.target):
        raise CematError(f"Give the languages of {files[0]}, as in -s en -t de.")
    languages, key = [request.source, request.target], format_of(files[0]) or "parallel"
    if request.source == request.target:
        raise CematError("-s and -t name one language. For such a task, use `cemat-train`.")
    if len(files) == 2 and all(map(_holds_documents, files)):
        return {
            "name": name,
            "documents": dict(zip(languages, files, strict=True)),
        } | request.read_as
    if len(files) > (2 if key == "parallel" else 1):
        raise CematError(
            f"Too many files: {', '.join(files)}. Give a text file for each side, or one table or "
            "memory. Repeat --valid or --test for each of its files, and list more in a recipe."
        )
    if key != "parallel":
        return {"name": name, key: files[0], "languages": languages} | request.read_as
    if len(files) == 1 and not format_of(files[0]):
        flag = "" if name == "train" else f", with a second --{name}"
        raise CematError(
            f"{files[0]} is taken for the {request.source} side. Give the {request.target} file "
            f"too{flag}. A file with both sides needs its format's suffix, such as .tsv."
        )
    sides = dict(zip(languages, (files[0], files[-1]), strict=True))
    return {"name": name, key: sides} | request.read_as


def _holds_documents(path: str) -> bool:
    """Say whether a path is a folder, or a document that is not plain text."""
    return Path(path).is_dir() or path.endswith("/") or (is_document(path) and not is_text(path))


def _monolingual(name: str, language: str | None, path: str) -> Data:
    if not language:
        raise CematError(f"Give the language of {path}: --monolingual LANGUAGE=FILE.")
    if (key := format_of(path) or "parallel") == "parallel":
        return {"name": name, "monolingual": {language: path}}
    return {"name": name, key: path, "languages": [language]}
