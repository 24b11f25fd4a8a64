"""The layout, the extras and the wheel."""

import ast
import functools
import http.server
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
import zipfile
from pathlib import Path

import pytest

from tests.helpers import contents, write

ROOT = Path(__file__).parent.parent
FOLDERS = ("cemat", "dictionaries", "pipeline", "schemas", "trainer")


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


BASE = "cemat.schemas numpy pyarrow yaml"
TEXT = (
    f"{BASE} cemat.pipeline.text fugashi jieba langcodes Mykytea py3langid sacremoses sentencex "
    "subword_nmt unidic_lite"
)
PIPELINE = (
    f"{TEXT} cemat.dictionaries cemat.pipeline aiohttp apache_beam distributed fastwarc fsspec "
    "gcsfs regex resiliparse tenacity xxhash"
)


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("schemas", BASE),
        ("dictionaries", f"{BASE} cemat.dictionaries"),
        ("pipeline/text", TEXT),
        ("pipeline", PIPELINE),
        ("trainer", f"{BASE} cemat.trainer safetensors torch"),
    ],
)
def test_each_folder_imports_only_what_it_may(folder, allowed):
    prefixes = tuple(f"{name}." for name in (*allowed.split(), *sys.stdlib_module_names))
    found = {(path.name, name) for path in sources(folder) for name in imports(path)}
    assert found
    assert [item for item in found if not f"{item[1]}.".startswith(prefixes)] == []


def run_without(modules, entry, *arguments, stdin=""):
    """Run a command as if `modules` were not installed."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules.split()})); "
    code += f"from cemat.cli.{entry} import main; main()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", check=False)


def test_each_role_runs_without_the_libraries_of_the_others(generated, translator, tmp_path):
    shards, text = generated / "shards", "sacremoses sacrebleu jieba langcodes"
    training = shards, "--out", tmp_path / "run", "--objective", "cemat", "--max-steps", 1
    for done in (
        run_without("torch apache_beam pyarrow numpy", "main", "--help"),
        run_without(f"torch apache_beam {text}", "main", "shards", "show", shards),
        run_without("torch", "main", "prepare", generated / "recipe.yaml", "--out", tmp_path / "s"),
        run_without(f"apache_beam {text}", "train", *training),
        run_without(
            "apache_beam", "main", "translate", translator, "-s", "en", "-t", "de", stdin="A"
        ),
    ):
        assert done.returncode == 0, done.stderr
        assert done.stdout


def test_a_missing_extra_is_one_line_with_the_command():
    for done, extra in (
        (run_without("apache_beam", "main", "prepare", "r", "--out", "s"), "pipeline"),
        (run_without("torch", "train", "s", "--out", "r"), "train"),
        (run_without("sacremoses", "main", "translate", "r", "-s", "a", "-t", "b"), "translate"),
    ):
        (line,) = done.stderr.splitlines()
        assert f"pip install 'cemat[{extra}]'" in line


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from an sdist, as pip and PyPI would."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, folder)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=folder, check=True)
    return next(folder.glob("dist/*.whl"))


def test_the_wheel_holds_every_module_under_cemat_alone(wheel):
    paths = (path.relative_to(ROOT).as_posix() for folder in FOLDERS for path in sources(folder))
    wanted = {f"cemat/{path.removeprefix('cemat/')}" for path in paths} | {"cemat/py.typed"}
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in n} == wanted


def test_the_demo_runs_from_the_wheel_away_from_the_checkout(wheel, tmp_path):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel], check=True)
    # A path file lends this environment's libraries, but not its editable install of cemat.
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    write(site / "libraries.pth", sysconfig.get_path("purelib"))
    command = [python.with_name("cemat"), "demo", "--minutes", "0.1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    for phrase in ("text is generated", "<mask>→", "reference  ", "BLEU", "chrF"):
        assert phrase in done.stdout
    left = {path.name for path in (tmp_path / "cemat-demo").iterdir()}
    assert left == {"recipe.yaml", "corpus", "dictionaries", "shards", "pretrained", "translator"}


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("make")), reason="needs curl, make")
def test_make_data_fetches_what_the_multi30k_recipe_reads(tmp_path, monkeypatch):
    from cemat.pipeline.plan import plan_job

    splits, host = ("train", "val", "test_2016_flickr"), tmp_path / "host"
    for name in (f"multi30k/{split}.{code}.gz" for split in splits for code in ("en", "de", "fr")):
        write(host / name, name)
    for name in ("en-de", "de-en", "en-fr"):
        write(host / f"muse/{name}.txt", name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=host)
    monkeypatch.setenv("CEMAT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        command = ["make", "data", f"MULTI30K={url}/multi30k", f"MUSE={url}/muse"]
        subprocess.run(command, cwd=ROOT, check=True)
        server.shutdown()
    assert contents(tmp_path / "data") == contents(host)
    plan = plan_job(ROOT / "recipes/multi30k.yaml", tmp_path / "shards")
    assert (len(plan.sources), len(plan.job.dictionaries)) == (5, 3)
