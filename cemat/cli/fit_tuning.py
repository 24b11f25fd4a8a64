"""The step of `cemat fit` that tunes the trained model, and says what it has chosen."""

import warnings
from collections.abc import Sequence
from functools import partial

from cemat.cli.commands import heading
from cemat.cli.console import results
from cemat.fitting import corpora, rules, tuning, unlearned
from cemat.fitting.folder import FitFolder
from cemat.schemas.model_files import MODEL_FOLDER
from cemat.schemas.pairs import Direction, parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Row
from cemat.text.languages import canonical_code
from cemat.translation import scoring
from cemat.translation.translator import Translator
from cemat.translation.tuning import Tuning, save_tunings


def tune_model(folder: FitFolder, translator: Translator, minutes: float | None) -> None:
    """Tune each direction of the folder's model, and save the result with it."""
    heading("Tuning")
    most = rules.tuning_rows(minutes, len(translator.directions))
    shards = ShardFolder(folder.shards_of(folder.stages[-1]))
    with warnings.catch_warnings(action="ignore"):
        lists = unlearned.WordLists(folder.recipe, folder.shards)
        for name in translator.directions:
            direction = parse_direction(name)
            listed = lists.translations(*direction)
            seen, used = (unlearned.word_counts(shards, direction, code) for code in direction)
            words = translator.tokenize(listed, direction[0])
            entries = unlearned.entries(listed, words, seen, used)
            rows = corpora.scored_rows(folder.shards, "valid", direction, rules.VALID_ROWS)
            if min(most, len(rows)) < rules.FEWEST_TUNING_ROWS:
                chosen = Tuning(words=tuning.rare_words(entries))
            else:
                rows = [rows[n * len(rows) // most] for n in range(most)] if rows[most:] else rows
                score = partial(_score, translator, rows, direction)
                chosen = tuning.tune(score, tuning.searches(rows), entries, seen)
            translator.tunings[name] = chosen
            results.print(f"{name}: {_describe(chosen, bool(entries))}", soft_wrap=True)
    save_tunings(folder.path / MODEL_FOLDER, translator.tunings)


def _score(
    translator: Translator, rows: Sequence[Row], direction: Direction, tried: Tuning
) -> float:
    """Return chrF plus BLEU. A weak model has little BLEU, and chrF alone rewards padding."""
    translator.tunings["-".join(direction)] = tried
    said = translator.translate([row.source.text or "" for row in rows], *direction)
    references = [(row.target and row.target.text) or "" for row in rows]
    scores = scoring.score(said, [references], canonical_code(direction[1]))
    return float(scores["chrf"] + scores["bleu"])


def _describe(chosen: Tuning, has_list: bool) -> str:
    flags = " ".join(f"--{key.replace('_', '-')} {value:g}" for key, value in chosen.search.items())
    lines = [f"Its default search is {flags or 'the usual one'}."]
    if chosen.words:
        lines.append(f"{len(chosen.words):,} listed words, rare in its pairs, are looked up.")
    elif has_list:
        lines.append("Looking listed words up gained nothing.")
    if chosen.copied != "nothing":
        lines.append(f"Rare {chosen.copied} are copied.")
    return " ".join(lines)
