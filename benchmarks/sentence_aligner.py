"""`cemat pair` beside Gale and Church's method and a sentence encoder: strict F1, and cost.

A pair is right if both its lists of sentences equal the gold's. Settings were chosen on Text+Berg's
dev set and the even chapters of MAC's. `made` damages true pairs in other languages and scripts.
"""

import argparse
import gzip
import json
import math
import tempfile
import time
from collections import namedtuple
from itertools import product
from pathlib import Path

import numba
import numpy as np

from cemat.dictionaries.sentences.aligner import SentenceModel, likeliest_groups, plausible_groups
from cemat.dictionaries.sentences.rough import rough_path
from cemat.dictionaries.sentences.search import Band, posteriors
from cemat.dictionaries.sentences.side import Side
from cemat.dictionaries.statistical.counts import NO_COUNTS
from cemat.pipeline.inputs.entry import MIN_PAIR_SCORE
from harness import CEMAT, data_folder, lines, run, write_lines
from made_documents import made_documents

Set = namedtuple("Set", "name languages documents gold scored")
Lines = namedtuple("Lines", "sentences lines")
HUMAN = {
    "Text+Berg dev": ("textberg-dev.de-fr", slice(None)),
    "MAC, even chapters": ("mac-dev.zh-en", slice(0, None, 2)),
    "Text+Berg test": ("textberg-test.de-fr", slice(None)),
    "MAC, odd chapters": ("mac-dev.zh-en", slice(1, None, 2)),
    "MAC dev": ("mac-dev.zh-en", slice(None)),
    "1984": ("1984.ro-en", slice(None)),
}
GALE_CHURCH = np.array(
    [(1, 1, 0.89), (1, 0, 0.0099), (0, 1, 0.0099), (2, 1, 0.089), (1, 2, 0.089), (2, 2, 0.011)]
)


def as_set(name, languages, documents, gold, scored=slice(None)):
    """gold: for each pair of documents, the pairs of lists of its sentences."""
    scored = range(len(gold))[scored]
    keys = {(n, tuple(a), tuple(b)) for n in scored for a, b in gold[n] if a and b}
    return Set(name, languages, documents, keys, scored)


def human_set(data, name):
    file, scored = HUMAN[name]
    with gzip.open(data / f"documents/{file}.jsonl.gz") as text:
        rows = list(map(json.loads, text))
    languages = file.split(".")[1].split("-")
    documents = [[row[code] for code in languages] for row in rows]
    return as_set(name, languages, documents, [row["gold"] for row in rows], scored)


def made_sets(data):
    files = [
        {code: data / f"ntrex/newstest2019.{code}.gz" for code in ("en", other)}
        for other in ("ar", "fi", "hi", "ja", "ko", "my", "tr")
    ]
    files += [
        {code: data / f"americasnlp/train.es-{other}.{code}.gz" for code in ("es", other)}
        for other in ("aym", "gn", "shp")
    ]
    for sides in files:
        pairs = list(zip(*(map(str.strip, lines(path)) for path in sides.values()), strict=True))
        made = made_documents(pairs[:1_500], 60)
        documents, gold = [pair.sentences for pair in made], [pair.gold for pair in made]
        yield as_set("-".join(sides), list(sides), documents, gold)


def precision_and_recall(found, own):
    found = {key for key in found if key[0] in own.scored}
    right = len(found & own.gold)
    return right / max(len(found), 1), right / len(own.gold)


def f1(found, own):
    precision, recall = precision_and_recall(found, own)
    return 2 * precision * recall / (precision + recall or 1)


def ours(own):
    """Return each pair's score, and the finished command."""
    with tempfile.TemporaryDirectory() as name:
        folders, out = [Path(name, code) for code in own.languages], Path(name, "pairs.jsonl")
        for (number, sides), side in product(enumerate(own.documents), (0, 1)):
            write_lines(folders[side] / f"{number}.txt", sides[side])
        flags = "-s", own.languages[0], "-t", own.languages[1], "--presplit", "--min-score", 0
        done = run(*CEMAT, "pair", *folders, *flags, "--out", out)
        rows = list(map(json.loads, out.read_bytes().splitlines()))
    return {
        (int(Path(r["src_document"]).stem), (*r["src_sentences"],), (*r["tgt_sentences"],)): r[
            "score"
        ]
        for r in rows
    }, done


@numba.njit
def gale_church_steps(source, target):
    """Fill the whole table of their 1993 paper, given each side's running total of characters."""
    costs = np.full((len(source), len(target)), np.inf)
    steps, costs[0, 0] = np.zeros(costs.shape, np.int8), 0
    for i in range(len(source)):
        for j in range(len(target)):
            for n, (a, b, prior) in enumerate(GALE_CHURCH):
                if a <= i and b <= j:
                    ours = source[i] - source[i - int(a)]
                    theirs = target[j] - target[j - int(b)]
                    delta = abs(ours - theirs) / math.sqrt(6.8 * (ours + theirs) / 2 + 1e-9)
                    cost = -math.log(prior * max(math.erfc(delta / math.sqrt(2)), 1e-300))
                    if (cost := cost + costs[i - int(a), j - int(b)]) < costs[i, j]:
                        costs[i, j], steps[i, j] = cost, n
    return steps


def gale_church(own):
    """The source's lengths are scaled to the target's total, which Chinese needs."""
    for number, sides in enumerate(own.documents):
        source, target = (np.cumsum([0.0, *map(len, side)]) for side in sides)
        steps = gale_church_steps(source * target[-1] / source[-1], target)
        i, j = len(source) - 1, len(target) - 1
        while i or j:
            a, b = map(int, GALE_CHURCH[steps[i, j], :2])
            if a and b:
                yield number, (*range(i - a, i),), (*range(j - b, j),)
            i, j = i - a, j - b


class EncoderSearch:
    """Our search and lengths, with a sentence encoder's cosines in place of our word model.

    The sums of the sentences' vectors find the possible groups, whose texts are then encoded whole.
    """

    def __init__(self, own, encoder):
        self.own, started = own, time.process_time()
        self.sides = source, target = [
            Side.of([Lines(d[n], range(len(d[n]))) for d in own.documents], code, n)
            for n, code in enumerate(own.languages)
        ]
        texts = [[text for document in own.documents for text in document[n]] for n in (0, 1)]
        vectors = [encoder.encode(side, normalize_embeddings=True) for side in texts]
        model = SentenceModel.guess(source, target, NO_COUNTS)
        path = rough_path(source, target, np.empty((0, 2), int), model.lengths, model.priors)
        self.band = Band.around(path, 24, (source.documents, target.documents))
        self.groups, self.scores = plausible_groups(source, target, self.band, model)
        sums = [
            np.vstack([v[0] * 0, (v * np.sqrt(side.lengths)[:, None]).cumsum(0)]).astype(np.float32)
            for v, side in zip(vectors, self.sides, strict=True)
        ]
        parts = np.array_split(np.arange(len(self.scores)), 200)
        self.cosines = np.concatenate(
            [self._summed(sums, self.groups.take(part)) for part in parts]
        )
        possible = self.probabilities(12, 0.45) > 1e-3
        self.groups, self.scores = self.groups.take(possible), self.scores[possible]
        whole = []
        for side, known, span in zip(texts, vectors, self.groups.spans, strict=True):
            runs = [" ".join(side[a:b]) for a, b in zip(*span, strict=True)]
            new = sorted(set(runs) - set(side))
            found = dict(zip(side, known, strict=True))
            found |= dict(zip(new, encoder.encode(new, normalize_embeddings=True), strict=True))
            whole.append(np.array([found[text] for text in runs]))
        self.cosines = (whole[0] * whole[1]).sum(1)
        self.seconds = time.process_time() - started

    @staticmethod
    def _summed(sums, groups):
        a, b = (s[ends] - s[starts] for s, (starts, ends) in zip(sums, groups.spans, strict=True))
        return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)

    def probabilities(self, scale, usual):
        odds = scale * (self.cosines - usual) * sum(self.groups.sizes) / 2
        return posteriors(self.band, self.groups, self.scores + odds)

    def f1(self, scale, usual):
        chosen = self.groups.take(likeliest_groups(self.groups, self.probabilities(scale, usual)))
        found = set()
        for a, a_end, b, b_end in zip(*chosen, strict=True):
            number = int(self.sides[0].documents.searchsorted(a, "right")) - 1
            i, j = (side.documents[number] for side in self.sides)
            found.add((number, (*range(a - i, a_end - i),), (*range(b - j, b_end - j),)))
        return f1(found, self.own)


def compare(sets):
    print("set: ours F1, precision / recall at the default cut, CPU s; Gale-Church F1, CPU s")
    list(gale_church(as_set("", [], [(["a"], ["b"])], [])))
    for own in sets:
        (scores, done), started = ours(own), time.process_time()
        baseline, seconds = f1(set(gale_church(own)), own), time.process_time() - started
        kept = precision_and_recall({k for k, s in scores.items() if s >= MIN_PAIR_SCORE}, own)
        print(
            f"{own.name:20} {f1(scores, own):.3f}  {kept[0]:.3f} / {kept[1]:.3f}  "
            f"{done.cpu_seconds:5.1f};  {baseline:.3f}  {seconds:4.1f}",
            flush=True,
        )


def with_encoder(data, name):
    from sentence_transformers import SentenceTransformer

    encoder, searches = SentenceTransformer(name, device="cpu"), {}
    sets = [human_set(data, each) for each in HUMAN if each != "1984"]
    for own in sets:
        if (file := HUMAN[own.name][0]) not in searches:
            searches[file] = EncoderSearch(own, encoder)

    def score(own, settings):
        (search := searches[HUMAN[own.name][0]]).own = own
        return search.f1(*settings)

    grid = product((10, 20, 30, 45, 65, 100), (0.2, 0.3, 0.4, 0.5, 0.6))
    best = max(grid, key=lambda settings: sum(score(own, settings) for own in sets[:2]))
    print(f"{name}, with scale and usual cosine {best}: F1, CPU s")
    for own in sets:
        print(f"{own.name:20} {score(own, best):.3f}  {searches[HUMAN[own.name][0]].seconds:.0f}")


def growth(data):
    once = human_set(data, "1984")
    sides = once.documents[0]
    gold = [
        [
            [n + copy * len(side) for n in numbers]
            for side, numbers in zip(sides, key[1:], strict=True)
        ]
        for copy in range(10)
        for key in once.gold
    ]
    tenfold = as_set("ten times", once.languages, [[side * 10 for side in sides]], [gold])
    results = [(own, *ours(own)) for own in (once, tenfold)]
    for own, scores, done in results:
        print(
            f"{own.name}: F1 {f1(scores, own):.3f}, {done.cpu_seconds:.1f} CPU s "
            f"({done.cpu_seconds / results[0][2].cpu_seconds:.1f}x), {done.peak_bytes / 1e6:.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=("human", "made", "encoder", "growth"))
    parser.add_argument("--encoder", default="sentence-transformers/LaBSE")
    options, data = parser.parse_args(), data_folder("documents", "ntrex", "americasnlp")
    # The first run compiles the inner loops.
    ours(as_set("", ["en", "de"], [(["Anna is 7."], ["Anna ist 7."])], []))
    if "human" in options.parts:
        compare(human_set(data, name) for name in HUMAN)
    if "made" in options.parts:
        compare(made_sets(data))
    if "growth" in options.parts:
        growth(data)
    if "encoder" in options.parts:
        with_encoder(data, options.encoder)


if __name__ == "__main__":
    main()
