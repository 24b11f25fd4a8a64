"""The layers of the source, the libraries that each may use, and its names."""

import ast
import os
import re
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = ("cemat", "common", "dictionaries", "pipeline", "schemas", "text", "trainer")


def sources(folder):
    """os.walk does not follow the links in `cemat/`."""
    walk = os.walk(ROOT / folder)
    return [Path(top, name) for top, _, names in walk for name in names if name.endswith(".py")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def module_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "cemat" else ("cemat", *parts))


MODULES = {module_of(path): path for folder in FOLDERS for path in sources(folder)}


def documented_layers():
    """The folders in the architecture page's table, from the top down."""
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    cells = re.findall(
        r"^\| (`[\w/.*]+`(?:, `[\w/.*]+`)*) \|", page.partition("## Decisions")[0], re.M
    )
    return [re.findall("`(.*?)`", cell) for cell in cells]


def layer_of(path, layers):
    name = path.relative_to(ROOT).as_posix()
    for number, layer in enumerate(layers):
        for place in layer:
            if name.startswith(place) or Path(f"/{name}").match(f"/{place}"):
                return number
    assert path.name == "__init__.py", f"{name} is in no layer of docs/architecture.md"
    return len(layers)


def own_imports(path):
    """The modules of ours that a file imports, wherever in it."""
    found = (name if name in MODULES else name.rpartition(".")[0] for name in imports(path))
    return {name for name in found if name in MODULES}


def test_each_layer_imports_only_from_those_below_it():
    layers = documented_layers()
    assert len(layers) > 20
    upwards = [
        (name, other)
        for name, path in MODULES.items()
        for other in own_imports(path)
        if layer_of(MODULES[other], layers) < layer_of(path, layers)
    ]
    assert upwards == []


def test_no_modules_import_each_other():
    TopologicalSorter({name: own_imports(path) for name, path in MODULES.items()}).prepare()


BASE = "cemat.common cemat.schemas numpy pyarrow pydantic"
TEXT = (
    f"{BASE} cemat.text fugashi jieba langcodes Mykytea py3langid sacremoses sentencex "
    "icu4py regex sentencepiece tokenizers transformers unidic_lite"
)
WORKER = f"{TEXT} cemat.dictionaries cemat.pipeline fastwarc resiliparse xxhash"
WORKER += " cachetools ftfy language_data lxml markdown_it mdit_py_plugins openpyxl pdfminer"
WORKER += " polib usfmtc"


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        (
            "common",
            "cemat.common aiobotocore aiohttp botocore filelock fsspec gcsfs icu4py numba numpy "
            "pyarrow pydantic pydantic_core tenacity xxhash yaml",
        ),
        ("schemas", BASE),
        (
            "dictionaries",
            f"{BASE} cemat.dictionaries cemat.text anyascii numba opencc Stemmer xxhash",
        ),
        ("text", TEXT),
        ("pipeline/work", WORKER),
        ("pipeline/steps", WORKER),
        (
            "pipeline",
            f"{WORKER} apache_beam dask distributed google huggingface_hub sentence_transformers",
        ),
        ("trainer", f"{BASE} cemat.trainer safetensors torch wandb"),
    ],
)
def test_each_folder_imports_only_the_libraries_that_it_may(folder, allowed):
    prefixes = tuple(f"{name}." for name in (*allowed.split(), *sys.stdlib_module_names))
    found = {(path.name, name) for path in sources(folder) for name in imports(path)}
    assert found
    assert [item for item in found if not f"{item[1]}.".startswith(prefixes)] == []


def test_no_name_stands_for_two_classes():
    bodies = (ast.parse(path.read_text("utf-8")).body for path in MODULES.values())
    names = Counter(node.name for body in bodies for node in body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_private_names_of_torch_stand_in_one_file():
    private = re.compile(r'(?<![\w"])torch(\.\w+)*\.(_[a-z]|ops\.)')
    users = [name for name, path in MODULES.items() if private.search(path.read_text("utf-8"))]
    assert users == ["cemat.trainer.kernels.torch_internals"]
