"""The extras and the wheel."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cemat.pipeline.runners.dataflow_options import IMAGE_BEAM, IMAGE_PYTHON
from tests.dataflow_service import RUN_GRAPH
from tests.helpers import cemat, contents, parallel, prepare, succeeded, write
from tests.pipeline.test_crawl import GERMAN, pages
from tests.test_layout import FOLDERS, ROOT, sources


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
        run_without(
            f"torch apache_beam {text}", "main", "shards", "report", shards, "--out", tmp_path
        ),
        run_without("torch", "main", "prepare", generated / "recipe.yaml", "--out", tmp_path / "s"),
        run_without(f"apache_beam {text}", "train", *training),
        run_without(
            "apache_beam", "main", "translate", translator, "-s", "en", "-t", "de", stdin="A"
        ),
    ):
        assert done.returncode == 0, done.stderr
        assert done.stdout


def test_a_ctranslate2_export_translates_without_torch(translator, tmp_path):
    succeeded(cemat("export", translator, "--format", "ctranslate2", "--out", tmp_path))
    command = "translate", tmp_path, "-s", "en", "-t", "de"
    done = run_without("torch safetensors apache_beam", "main", *command, stdin="The dog sleeps.")
    assert done.stdout == cemat(*command, stdin=b"The dog sleeps.").out != ""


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
    wanted |= {"cemat/shards/report/page.html", "cemat/shards/report/page.css"}
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in n} == wanted


def _needed(requirement, found):
    """Add the distributions that a requirement brings, with their extras, to `found`."""
    for extra in ("", *requirement.extras):
        if (key := (canonicalize_name(requirement.name), extra)) not in found:
            found.add(key)
            for inner in map(Requirement, metadata.requires(requirement.name) or ()):
                if not inner.marker or inner.marker.evaluate({"extra": extra}):
                    _needed(inner, found)
    return {name for name, _ in found}


def install(wheel, extras, folder):
    """A fresh venv with the wheel, and links to just the libraries that these extras ask for."""
    venv.create(folder)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--quiet", wheel], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    for name in _needed(Requirement(f"cemat[{extras}]"), set()) - {"cemat"}:
        library = metadata.distribution(name)
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(library.locate_file(top))
    return python


BUILD_GRAPH = """
import pathlib, sys
from cemat.pipeline.plan import plan_job
from cemat.pipeline.runners.beam_runner import start
from cemat.pipeline.runners.launch import launched

options = "--project=project --region=region --temp_location=gs://bucket/t --dry_run=1".split()
with launched(plan_job(pathlib.Path("recipe.yaml"), "remote"), waits=False) as job:
    result = start("DataflowRunner", [*options, "--sdk_location=container"], job)
sys.stdout.buffer.write(result.job.proto_pipeline.SerializeToString())
"""
ONLY_THE_WHEEL = """
from importlib.util import find_spec
assert not find_spec("torch") and not find_spec("pytest")
"""


def test_dataflows_graph_runs_on_a_worker_that_has_only_the_wheel(wheel, tmp_path):
    """The graph is built here and run there, where the recipe's own assets are gone."""
    write(tmp_path / "a.gz", pages(*GERMAN))
    write(tmp_path / "assets/en-de.txt", ["dog hund"])
    write(tmp_path / "assets/blocked", ["spam.example"])
    corpora = [
        parallel(tmp_path, en=["The dog runs home."], de=["Der Hund läuft heim."]),
        {"name": "web", "crawl": "a.gz", "languages": ["de"], "blocklist": "assets/blocked"},
    ]
    succeeded(prepare(tmp_path, corpora, dictionaries="assets", cleaning={"filters": ["copy"]}))
    python = install(wheel, "pipeline,crawl", tmp_path / "venv")
    graph = subprocess.check_output([sys.executable, "-c", BUILD_GRAPH], cwd=tmp_path)
    shutil.rmtree(tmp_path / "assets")
    subprocess.check_output([python, "-c", ONLY_THE_WHEEL + RUN_GRAPH], input=graph, cwd=tmp_path)
    assert contents(tmp_path / "remote") == contents(tmp_path / "shards")


def dockerfile(name):
    return (ROOT / f"docker/{name}.Dockerfile").read_text().replace("\\\n", "")


def test_the_images_install_extras_that_exist_from_files_that_docker_is_given():
    extras = metadata.metadata("cemat").get_all("Provides-Extra")
    for name in ("train", "worker"):
        assert set(re.search(r"/src\[(.*?)\]", dockerfile(name))[1].split(",")) <= set(extras)
    script, folder = re.search(r"^COPY (docker/\S+) (\S+)", dockerfile("flex"), re.M).groups()
    assert f"FLEX_TEMPLATE_PYTHON_PY_FILE={folder}{(ROOT / script).name} " in dockerfile("flex")
    assert (ROOT / script).is_file()
    given = set((ROOT / ".dockerignore").read_text().split())
    assert {f"!{name}" for name in (*FOLDERS, script)} <= given


def test_the_worker_images_defaults_are_the_pinned_versions_that_the_launcher_expects():
    defaults = dict(re.findall(r"^ARG (\w+)=(.*)", dockerfile("worker"), re.M))
    assert defaults == {"PYTHON": IMAGE_PYTHON, "BEAM": IMAGE_BEAM}
    constraints = (ROOT / "constraints.txt").read_text()
    assert f"\napache-beam=={IMAGE_BEAM}\n" in constraints
    assert f"for Python {IMAGE_PYTHON}." in constraints


def test_the_worker_images_arguments_decide_its_versions(tmp_path):
    """Its `RUN` line is run with a pip that prints the constraints that it is given."""
    stages = re.findall(r"^FROM (\S+)", text := dockerfile("worker"), re.M)
    assert stages == ["apache/beam_python${PYTHON}_sdk:${BEAM}", "python:${PYTHON}-slim"]
    last = text.rpartition("\nFROM ")[2]
    # A stage sees only the arguments that it declares again.
    arguments = dict.fromkeys(re.findall(r"^ARG (BEAM)$", last, re.M), "2.99.0")
    write(tmp_path / "src/constraints.txt", (ROOT / "constraints.txt").read_text())
    pip = 'pip() { while [ $# -gt 0 ]; do if [ "$1" = -c ]; then cat "$2"; fi; shift; done; }; '
    line = re.search(r"^RUN (.*)", last, re.M)[1].replace("/src", "src")
    environment = {"PATH": os.environ["PATH"]} | arguments
    out = subprocess.check_output(pip + line, shell=True, cwd=tmp_path, env=environment, text=True)
    assert re.findall("apache-beam==(.*)", out) == ["2.99.0"]


def test_the_demo_runs_from_the_wheel_away_from_the_checkout(wheel, tmp_path):
    python = install(wheel, "pipeline,translate", tmp_path / "venv")
    command = [python.with_name("cemat"), "demo", "--minutes", "0.1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    for phrase in ("text is generated", "<mask>→", "reference  ", "BLEU", "chrF"):
        assert phrase in done.stdout
    left = {path.name for path in (tmp_path / "cemat-demo").iterdir()}
    left.remove(".shards.cemat-work")
    assert left == {"recipe.yaml", "corpus", "dictionaries", "shards", "pretrained", "translator"}
