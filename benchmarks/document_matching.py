"""Matching documents by content: recall and precision on sites, and how a crawl's time grows.

Settings were chosen on the real site's even-numbered English pages, and one on `made`.
 `made` hides translated
news among pages of the same kind. `hosts` prepares crawls of more and more such sites.
"""

import argparse
import gzip
import json
import random
import tempfile
from pathlib import Path

import yaml

from cemat.schemas.documents import DOCUMENTS_FILE, read_documents, yields
from harness import CEMAT, data_folder, lines, run, write_lines


def matched(pages, seed, folder):
    """Return the names that `cemat pair` matches, and its CPU seconds.

    pages, seed: each language's texts by their names, and its lines to start from, if any.
    """
    for code, own in pages.items():
        for name, text in own.items():
            write_lines(folder / code / f"{name}.txt", [text])
    (source, target), out = pages, folder / "pairs.jsonl"
    flags = ["-s", source, "-t", target]
    if seed:
        files = [write_lines(folder / f"seed.{code}", own) for code, own in seed.items()]
        run(*CEMAT, "align", *files, *flags, "--save", folder / "aligner")
        flags += ["--aligner", folder / "aligner"]
    flags += ["--match", "content", "--min-score", 0, "--out", out]
    done = run(*CEMAT, "pair", folder / source, folder / target, *flags)
    rows = map(json.loads, out.read_bytes().splitlines())
    return {(Path(r["src_document"]).stem, Path(r["tgt_document"]).stem) for r in rows}, done


def show(name, found, gold, done):
    right = len(found & gold)
    print(
        f"{name:40} recall {right / len(gold):.3f}, precision {right / max(len(found), 1):.3f}, "
        f"{done.cpu_seconds:.0f} CPU s, {done.peak_bytes / 1e6:.0f} MB",
        flush=True,
    )


def real_site(data):
    pages = {}
    for code in ("en", "si"):
        with gzip.open(data / f"sites/hiru.{code}.jsonl.gz") as file:
            pages[code] = {row["id"]: row["text"] for row in map(json.loads, file)}
    gold = {tuple(line.split("\t")) for line in lines(data / "sites/hiru.gold.tsv.gz")}
    seed = {code: lines(data / f"sites/seed.{code}.gz") for code in pages}
    for name, own in (("1,500 pairs", seed), ("no seed", None)):
        with tempfile.TemporaryDirectory() as folder:
            found, done = matched(pages, own, Path(folder))
        show(f"en-si, {name}", found, gold, done)
        odd = ({pair for pair in each if int(pair[0][2:]) % 2} for each in (found, gold))
        show("  odd pages alone", *odd, done)


def made_site(pairs, rng, size=8):
    """Return each side's pages by their names, and the true matches.

    A third of the pages are in both languages, and each side loses a fifth of its sentences.
    """
    sides, gold = ({}, {}), set()
    for start in range(0, len(pairs) - size, size):
        names, held = [f"{rng.getrandbits(40):x}" for _ in sides], rng.choice(([0], [1], [0, 1]))
        for side in held:
            kept = [pair[side] for pair in pairs[start : start + size] if rng.random() > 0.2]
            sides[side][names[side]] = "\n".join(kept or [pairs[start][side]])
        gold |= {tuple(names)} if len(held) == 2 else set()
    return sides, gold


def made_sites(data):
    corpora = [{c: data / f"ntrex/newstest2019.{c}.gz" for c in ("en", t)} for t in ("ja", "hi")]
    corpora += [{c: data / f"americasnlp/train.es-gn.{c}.gz" for c in ("es", "gn")}]
    corpora += [{c: data / f"wmt/train.en-cs.{c}.gz" for c in ("en", "cs")}]
    for files in corpora:
        text = {code: [line.strip() for line in lines(path)] for code, path in files.items()}
        sides, gold = made_site(
            list(zip(*text.values(), strict=True))[300:10_000], random.Random(1)
        )
        seed = {code: own[:300] for code, own in text.items()}
        with tempfile.TemporaryDirectory() as folder:
            found, done = matched(dict(zip(files, sides, strict=True)), seed, Path(folder))
        show(f"{'-'.join(files)}, {sum(map(len, sides)):,} pages, 300 pairs", found, gold, done)


def hosts(data):
    """Every site has its own run of the same text, so only its host keeps it from the others."""
    pairs = list(zip(*(lines(data / f"wmt/train.en-de.{c}.gz") for c in ("en", "de")), strict=True))
    for count in (10, 40, 160):
        rng, gold, records = random.Random(1), set(), []
        for host in range(count):
            start, root = rng.randrange(len(pairs) - 400), f"http://site{host}.example/"
            sides, own = made_site(pairs[start : start + 400], rng)
            gold |= {(root + de, root + en) for en, de in own}
            for name, text in (sides[0] | sides[1]).items():
                head = f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: {root}{name}\r\n"
                records.append(f"{head}Content-Length: {len(text.encode())}\r\n\r\n{text}\r\n\r\n")
        rng.shuffle(records)
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath("a.wet").write_bytes("".join(records).encode())
            entry = {"name": "web", "crawl": "a.wet", "languages": ["en", "de"], "match": "content"}
            recipe = write_lines(folder / "recipe.yaml", [yaml.safe_dump({"corpora": [entry]})])
            done = run(*CEMAT, "prepare", recipe, "--out", folder / "shards", "--workers", 1)
            found = {
                tuple(r.paths) for r in yields(read_documents(folder / "shards" / DOCUMENTS_FILE))
            }
        show(f"prepare, {count} hosts, {len(records):,} pages", found, gold, done)


def main():
    parts = {"real": real_site, "made": made_sites, "hosts": hosts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    names, data = parser.parse_args().parts, data_folder("sites", "ntrex", "americasnlp", "wmt")
    for name in names:
        parts[name](data)


if __name__ == "__main__":
    main()
