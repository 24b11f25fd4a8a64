"""The step of `cemat fit` that tunes the trained model, and says what it has chosen."""

import warnings
from functools import partial
from pathlib import Path

from cemat.cli.commands import heading
from cemat.cli.console import results
from cemat.fitting import corpora, rules, tuning, unlearned
from cemat.fitting.folder import FitFolder
from cemat.schemas.pairs import parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.translation.translator import Translator
from cemat.translation.tuning import Tuning, save_tunings


def tune_model(folder: FitFolder, minutes: float | None, device: str | None, model: Path) -> None:
    """Tune each direction of the last stage's `model`, and save the result with it."""
    heading("Tuning")
    translator, tunings = Translator(model, device=device), {}
    most = rules.tuning_rows(minutes, len(translator.directions))
    shards = ShardFolder(folder.shards_of(folder.stages[-1]))
    # `prepare` has shown the lists' warnings, and the scores will show the model's.
    with warnings.catch_warnings(action="ignore"):
        lists = unlearned.WordLists(folder.recipe, folder.shards)
        for name in translator.directions:
            direction = parse_direction(name)
            listed = lists.translations(*direction)
            seen, used = (unlearned.word_counts(shards, direction, code) for code in direction)
            words = translator.tokenize(listed, direction[0])
            entries = unlearned.entries(listed, words, seen, used)
            rows = corpora.scored_rows(folder.shards, "valid", direction, most)
            if is_compared := len(rows) >= rules.FEWEST_TUNING_ROWS:
                score = partial(tuning.chrf_plus_bleu, translator, rows, direction)
                tunings[name] = tuning.tune(score, tuning.searches(rows), entries, seen)
            else:
                tunings[name] = Tuning(words=tuning.rare_words(entries))
            description = _describe(tunings[name], bool(entries), is_compared)
            results.print(f"{name}: {description}", soft_wrap=True)
    save_tunings(model, tunings)


def _describe(chosen: Tuning, has_list: bool, is_compared: bool) -> str:
    flags = " ".join(f"--{key.replace('_', '-')} {value:g}" for key, value in chosen.search.items())
    lines = [f"Its default search is {flags or 'the usual one'}."]
    if not is_compared:
        lines = ["Nothing was compared, for want of validation pairs or time."]
    if chosen.words:
        lines.append(f"{len(chosen.words):,} listed words, rare in its pairs, are looked up.")
    elif has_list and is_compared:
        lines.append("Looking listed words up gained nothing.")
    if chosen.copied != "nothing":
        lines.append(f"Rare {chosen.copied} are copied.")
    return " ".join(lines)
