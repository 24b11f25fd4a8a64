"""Download PC32 and KyTea's model, and prepare one of the paper's recipes. `make paper` runs this.

Without a recipe it only downloads, and needs nothing but Python and tar.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack
from http.client import HTTPException
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

SUBWORD_FILES = "codes.bpe.32000", "vocab.bpe.32000"
PARTS_FOLDER = "train/32-lang-pairs"
# A name that goes on with a shell's variable or wildcard is not a whole name.
PART = re.compile(r"32-lang-pairs\.tar\.[\w.-]*\w(?![\w.-]*[$*?{\[])")
# The official scripts' name for the model that KyTea's site calls jp-0.4.7-1.mod.
KYTEA_MODEL = "kytea/ja-0.4.7-1.mod"
UNPACKED = ".unpacked"
ATTEMPTS, TIMEOUT, FIRST_WAIT = 6, 60, 0.5

# Addresses, by the path that each is saved at.
Downloads = dict[Path, str]


class DownloadError(Exception):
    """A download or its unpacking has failed. The message says what to do."""


def fetch(url: str, path: Path) -> None:
    """Download a file unless it is there already, going on from where an earlier try ended.

    It gives up after `ATTEMPTS` tries in a row that bring nothing new.
    """
    if path.exists():
        return
    print(url, flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    (partial := path.with_name(f"{path.name}.part")).touch()
    failures = most = 0
    while True:
        try:
            _append_rest(url, partial)
            partial.replace(path)
            return
        except (OSError, HTTPException) as error:
            failures = 1 if partial.stat().st_size > most else failures + 1
            most = max(most, partial.stat().st_size)
            if failures == ATTEMPTS or getattr(error, "code", None) in (400, 401, 403, 404, 410):
                raise _failure(url, error) from None
            time.sleep(FIRST_WAIT * 2 ** (failures - 1))


def _append_rest(url: str, partial: Path) -> None:
    """Add the missing end of a file, or all of it if the server will not send only the end."""
    headers = {"Range": f"bytes={have}-"} if (have := partial.stat().st_size) else {}
    try:
        response = urlopen(Request(url, headers=headers), timeout=TIMEOUT)
    except HTTPError as error:
        if error.code == 416:  # The server's file is no longer than ours.
            partial.write_bytes(b"")
        raise
    with response, partial.open("ab" if response.status == 206 else "wb") as file:
        start = file.tell()
        shutil.copyfileobj(response, file)
        if file.tell() - start < int(response.headers.get("Content-Length", 0)):
            raise ConnectionError("the transfer ended early")


def _failure(url: str, error: Exception) -> DownloadError:
    return DownloadError(
        f"{url}: {error}. Run the same command to go on from here, or give another address: "
        "MRASP=URL for PC32, or KYTEA=URL."
    )


def size_of(url: str) -> int:
    """Ask the server for a file's size, which is 0 if it does not say."""
    try:
        with urlopen(Request(url, method="HEAD"), timeout=TIMEOUT) as response:
            return int(response.headers.get("Content-Length", 0))
    except (OSError, HTTPException) as error:
        raise _failure(url, error) from None


def part_names(script: str) -> list[str]:
    """List the archive's parts that the text of mRASP's `download.sh` names, in order."""
    names = set(PART.findall(re.sub(r"(?m)(^|\s)#.*", "", script)))
    pieces = {name for name in names if not name.endswith((".tar.gz", ".md5"))}
    return sorted(pieces or names, key=lambda name: (len(name), name))


def listed_parts(mrasp: str, folder: Path) -> Downloads:
    """Find the archive's parts from `download.sh`. It is never run, and its hosts are ignored."""
    fetch(url := f"{mrasp}/{PARTS_FOLDER}/download.sh", script := folder / "download.sh")
    names = part_names(script.read_text("utf-8", "replace"))
    script.unlink()
    if not names:
        raise DownloadError(
            f"{url} names no part such as 32-lang-pairs.tar.aa. Give the parts' links, in order: "
            'make paper PC32="URL URL ...".'
        )
    return {folder / name: f"{mrasp}/{PARTS_FOLDER}/{name}" for name in names}


def fetch_small_files(folder: Path, mrasp: str, links: list[str]) -> Downloads:
    """Fetch PC32's codes and vocabulary, and return its parts unless they are unpacked."""
    given = {folder / urlsplit(url).path.rpartition("/")[2]: url for url in links}
    for name in SUBWORD_FILES:
        fetch(given.pop(folder / name, f"{mrasp}/{name}"), folder / name)
    return {} if (folder / UNPACKED).exists() else given or listed_parts(mrasp, folder)


def unpack_pc32(parts: list[Path], folder: Path) -> None:
    """Unpack the archive that the parts make up, and then remove them."""
    print(f"Unpacking PC32 into {folder}", flush=True)
    with parts[0].open("rb") as first:
        flags = "-xzf" if first.read(2) == b"\x1f\x8b" else "-xf"
    with subprocess.Popen(["cat", *parts], stdout=subprocess.PIPE) as joined:
        done = subprocess.run(["tar", flags, "-", "-C", folder], stdin=joined.stdout, check=False)
    if done.returncode:
        raise DownloadError(
            f"PC32 could not be unpacked. If the disk is not full, a part is damaged: remove "
            f"{parts[0]} and the other parts, and run the same command again."
        )
    (folder / UNPACKED).touch()
    for part in parts:
        part.unlink()


def unpack_kytea(packed: Path) -> None:
    """Replace KyTea's gzipped model with the model itself."""
    try:
        (partial := packed.with_suffix(".part")).write_bytes(gzip.decompress(packed.read_bytes()))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DownloadError(f"{packed}: {error}. Remove it, and check KYTEA=URL.") from None
    partial.replace(packed.with_suffix(""))
    packed.unlink()


def report(what: str, downloads: Downloads, disk: Path) -> None:
    """Say how much there is left to download, having checked that the server has each file."""
    if sizes := [size_of(url) for path, url in downloads.items() if not path.exists()]:
        size = f"{sum(sizes) / 1e6:,.0f} MB" if all(sizes) else "a size that is not stated"
        free = f"{shutil.disk_usage(disk).free / 1e6:,.0f} MB"
        print(f"{what}: {len(sizes)} file(s) to download, of {size}. {disk} has {free} free.")


def fitted(recipe: Path, data: Path) -> dict[str, Any] | None:
    """Return the recipe's content, changed to fit what is in `data`, or None if it fits as it is.

    PC32 gets the stage that its files are at. What `--check` has not downloaded is left out.
    """
    from cemat.common.yaml_files import read_yaml
    from cemat.pipeline.inputs.paths import locate
    from cemat.pipeline.inputs.pc32 import find_pairs, stage_of
    from cemat.pipeline.recipe import load_recipe

    load_recipe(recipe)
    content: dict[str, Any] = read_yaml(recipe)
    for entry in [entry for entry in content["corpora"] if "pc32" in entry]:
        if (folder := locate(entry["pc32"], recipe.parent)) != str(data / "pc32"):
            continue
        if Path(folder, UNPACKED).exists():
            entry["stage"] = stage_of(find_pairs(folder, "train", "bpe", (), []), "utf-8")
            print(f"PC32's files are at `stage: {entry['stage']}`.", flush=True)
        else:
            content["corpora"].remove(entry)
            print("The estimate leaves out PC32, which is not unpacked yet.", flush=True)
    if not (data / KYTEA_MODEL).exists():
        content.setdefault("tokenizers", {})["ja"] = "spaces"
    return None if content == read_yaml(recipe) else content


def prepare(recipe: Path, data: Path, flags: list[str]) -> None:
    """Run `cemat prepare` on the recipe, or on a fitted copy beside it."""
    from cemat.cli.main import main as cemat
    from cemat.common.errors import CematError

    os.environ["CEMAT_DATA"] = str(data)
    try:
        content = fitted(recipe, data)
    except CematError as error:
        sys.exit(f"error: {error}")
    with ExitStack() as stack:
        if content:
            copy = stack.enter_context(NamedTemporaryFile(prefix=".fitted.", dir=recipe.parent))
            (recipe := Path(copy.name)).write_text(json.dumps(content))
        sys.argv = ["cemat", "prepare", str(recipe), *flags]
        cemat()


def main(options: argparse.Namespace) -> None:
    """Download what is missing, or with `--check` only size it, and then prepare the recipe."""
    data = options.data.absolute()
    parts = fetch_small_files(data / "pc32", options.mrasp.rstrip("/"), options.link)
    packed = data / f"{KYTEA_MODEL}.gz"
    kytea = {} if (data / KYTEA_MODEL).exists() else {packed: options.kytea}
    if "--check" in options.flags:
        report("KyTea's model", kytea, data)
        report("PC32", parts, data)
    else:
        if kytea:
            fetch(options.kytea, packed)
            unpack_kytea(packed)
        for path, url in parts.items():
            fetch(url, path)
        if parts:
            unpack_pc32(list(parts), data / "pc32")
    if options.recipe:
        prepare(options.recipe, data, options.flags)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder to download into")
    parser.add_argument("--mrasp", required=True, help="the address of the folder of PC32's files")
    parser.add_argument("--kytea", required=True, help="the address of KyTea's gzipped model")
    parser.add_argument("--link", action="append", default=[], help="a file of PC32's, in order")
    parser.add_argument("recipe", type=Path, nargs="?")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="for `cemat prepare`")
    try:
        main(parser.parse_args())
    except (DownloadError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to go on from here.")
