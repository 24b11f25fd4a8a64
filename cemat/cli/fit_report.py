"""The end of `cemat fit`: the model's scores beside the baselines', and a few translations."""

import json
import shlex
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial

from cemat.cli.commands import heading
from cemat.cli.console import results, shown_warnings, warn
from cemat.common.files import write_json
from cemat.common.terminal import printable
from cemat.fitting import baselines, corpora, rules
from cemat.fitting.folder import SCORES_FILE, SCORES_VERSION, FitFolder
from cemat.fitting.inputs import Data, FitRequest
from cemat.schemas.pairs import Direction, parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Row
from cemat.text.languages import canonical_code
from cemat.text.variants import directions_between
from cemat.trainer.run.metrics import METRICS_FILE
from cemat.translation.evaluation import Evaluation
from cemat.translation.losses import LineWarning
from cemat.translation.translator import Translator

_SHOWN, _MUCH_UNTRANSLATED = 3, 0.2
# The pairs whose links the baseline reads, for each minute of the job and each direction.
_LOOKED_AT_PAIRS = 2_000
_BASELINES = {"copy": "copying the source", "look_up": "looking up each word"}


def report(folder: FitFolder, translator: Translator, request: FitRequest) -> None:
    """Score the model in each direction, and show the scores and a few translations."""
    heading("Scores")
    scores = Data()
    directions = list(map(parse_direction, translator.directions))
    asked = directions_between(request.source, request.target, directions)
    directions.sort(key=lambda direction: direction not in asked)
    minutes = request.max_minutes or rules.DEFAULT_MINUTES
    pairs = 1 + int(_LOOKED_AT_PAIRS * minutes / len(directions))
    look_up = cache(partial(baselines.LookUp, folder.shards_of(folder.stages[0])))
    shown: list[Sequence[str]] = []
    for direction in directions:
        name = "-".join(direction)
        for split, most in rules.SCORED_ROWS.items():
            if rows := corpora.scored_rows(folder.shards, split, direction, most):
                own, triples = _scores(translator, rows, direction, look_up(direction, pairs))
                scores.setdefault(split, {})[name], shown = own, shown or triples
                _show(f"{name} {split:<5}", own)
                _judge(direction, own, triples, folder)
        alone = corpora.scored_rows(folder.shards, "valid", direction[:1], rules.VALID_ROWS)
        if alone and name not in scores.get("valid", {}) and direction[::-1] in directions:
            own, triples = _round_trip(translator, alone, direction)
            scores.setdefault("round_trip", {})[name], shown = own, shown or triples
            _show(f"{name} and back", own)
            _judge_round_trip(name, own["untranslated"])
    write_json(folder.path / SCORES_FILE, SCORES_VERSION, scores)
    last = "reference" if scores.keys() - {"round_trip"} else "and back"
    for triple in shown[:_SHOWN]:
        labelled = zip(("source", "model", last), map(printable, triple), strict=True)
        results.print("".join(f"\n{label:<11}{text}" for label, text in labelled), soft_wrap=True)
    (source, target), place = directions[0], printable(shlex.quote(str(folder.path)))
    results.print(
        f"\nThe translator is in {place}. Try:\n"
        f"  cemat translate {place} -s {source} -t {target} < FILE\n"
        f"  cemat export {place} --format ctranslate2 --out FOLDER",
        soft_wrap=True,
    )


def _scores(
    translator: Translator,
    rows: Sequence[Row],
    direction: Direction,
    look_up: Callable[[Sequence[Row]], list[str]],
) -> tuple[Data, list[Sequence[str]]]:
    """Return the scores on some pairs, and each one's source, translation and reference."""
    lines = [row.source.text or "" for row in rows]
    references = [(row.target and row.target.text) or "" for row in rows]
    evaluation = Evaluation(lines, [references], direction, False, None)
    with shown_warnings():
        own = evaluation.scores(found := _translate(translator, lines, direction), None)
    own["sentences"], own["baselines"] = len(lines), {}
    for name, texts in zip(_BASELINES, (lines, look_up(rows)), strict=True):
        with warnings.catch_warnings(action="ignore"):
            theirs = evaluation.scores(texts, None)
        own["baselines"][name] = {metric: theirs[metric] for metric in ("bleu", "chrf")}
    return own, list(zip(lines, found, references, strict=True))


def _round_trip(
    translator: Translator, rows: Sequence[Row], direction: Direction
) -> tuple[Data, list[Sequence[str]]]:
    """Translate some text there and back, and return its scores against itself, and the three."""
    lines, back = [row.source.text or "" for row in rows], direction[::-1]
    with shown_warnings():
        there = _translate(translator, lines, direction)
        again = _translate(translator, there, back)
        own = Evaluation(there, [lines], back, False, None).scores(again, None)
    own["untranslated"] = baselines.untranslated_share(lines, there, canonical_code(direction[0]))
    return own, list(zip(lines, there, again, strict=True))


def _show(title: str, scores: Data) -> None:
    def both(each: Data) -> str:
        return f"BLEU {each['bleu']:5.1f}  chrF {each['chrf']:5.1f}"

    results.print(f"{title}  {both(scores)}  ({scores['sentences']:,} sentences)")
    for name, theirs in scores.get("baselines", {}).items():
        results.print(f"{'':{len(title)}}  {both(theirs)}  by {_BASELINES[name]}")
    for message in scores["warnings"]:
        warn(f"{title.split()[0]}: {message}")


def _judge(
    direction: Direction, scores: Data, triples: Sequence[Sequence[str]], folder: FitFolder
) -> None:
    """Warn if a baseline has the higher chrF, or if the model hardly reads its source."""
    better = [_BASELINES[k] for k, v in scores["baselines"].items() if v["chrf"] > scores["chrf"]]
    _, said, references = zip(*triples, strict=True)
    if better:
        fault = f"is worse than {' and than '.join(better)}"
    elif baselines.ignores_source(said, references, canonical_code(direction[1])):
        fault = "scores nearly as well against unrelated lines"
    else:
        return
    warn(f"{'-'.join(direction)}: the model {fault}. {baselines.remedy(_passes(folder))}")


def _judge_round_trip(name: str, untranslated: float) -> None:
    say = warn if untranslated > _MUCH_UNTRANSLATED else results.print
    say(
        f"{name}: {untranslated:.0%} of the words were left as they were, which a round trip "
        "counts as right. Give --valid for a true score."
    )


def _passes(folder: FitFolder) -> float:
    """Return how often the last stage has read the pairs of its directions."""
    stage = folder.stages[-1]
    *_, last = (folder.run(stage) / METRICS_FILE).read_text().splitlines()
    wanted = list(map(parse_direction, stage.config["pairs"]))
    counts = corpora.count_tokens(ShardFolder(folder.shards_of(stage)), wanted)
    return float(json.loads(last)["tokens"] / counts.tokens_per_pass)


def _translate(translator: Translator, lines: list[str], direction: Direction) -> list[str]:
    """Translate, and count the lines of each warning: they are in no file of the user's."""
    with warnings.catch_warnings(record=True) as caught:
        found = translator.translate(lines, *direction)
    for each in (warning.message for warning in caught):
        if isinstance(each, LineWarning):
            each = f"In {len(each.lines):,} of {len(lines):,} sentences, {each.cause}"
        warn(f"{'-'.join(direction)}: {each}")
    return found
