"""Taking from a recipe what applies to a caller's rows, and refusing what needs a whole job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cemat.common.errors import CematError
from cemat.pipeline.assets import RecipeAssets
from cemat.pipeline.cleaning.settings import Cleaning, Limits
from cemat.pipeline.inputs.entry import distinct_codes
from cemat.pipeline.inputs.paths import locate
from cemat.pipeline.recipe import Recipe, load_recipe
from cemat.schemas.pairs import Languages, is_bitext
from cemat.text.languages import canonical_code
from cemat.text.tokenizers.tokenizer import WordTokenizer
from cemat.text.variants import variant_name


@dataclass(frozen=True, kw_only=True, slots=True)
class RowRules:
    """All that a worker needs to clean rows.

    languages: in alphabetical order, under the names that a job gives them.
    keys, tokenizers: each language's field in a row, and the tokenizer that normalizes it.
    """

    languages: Languages
    keys: tuple[str, ...]
    tokenizers: tuple[WordTokenizer, ...]
    cleaning: Cleaning
    limits: Limits


def row_rules(keys: Sequence[str], recipe_path: Path | None) -> RowRules:
    """Load the rules by which `prepare` would clean raw text in the languages that `keys` name."""
    if recipe_path is None:
        return _rules(keys, Recipe(), Path())
    recipe = load_recipe(recipe_path)
    try:
        return _rules(keys, recipe, Path(locate(recipe.base, recipe_path.absolute().parent)))
    except CematError as error:
        raise CematError(f"{recipe_path}: {error}") from None


def _rules(keys: Sequence[str], recipe: Recipe, base: Path) -> RowRules:
    if unmet := list(_needing_a_job(recipe, is_pair=len(keys) == 2)):
        raise CematError(
            f"Clean cannot apply {'; nor '.join(unmet)}. Give it a recipe without that, or use "
            "WriteToShards, which runs the whole job."
        )
    vocabulary, reused = RecipeAssets(base).text_setup(recipe.chosen_vocabulary)
    apart = {*map(variant_name, recipe.variants), *(n for n in reused if n != canonical_code(n))}
    languages, keys = zip(*sorted(zip(distinct_codes(keys, apart), keys, strict=True)), strict=True)
    names = distinct_codes(recipe.tokenizers, apart)
    chosen = dict(zip(names, recipe.tokenizers.values(), strict=True))

    def tokenizer(language: str) -> WordTokenizer:
        named = chosen.get(language) or chosen.get(canonical_code(language))
        return named or reused.get(language) or vocabulary.default_tokenizer(language)

    filters = recipe.cleaning.filters if is_bitext(languages) else ()
    for rule in filters:
        rule.check(languages)
    return RowRules(
        languages=languages,
        keys=tuple(keys),
        tokenizers=tuple(map(tokenizer, languages)),
        cleaning=replace(recipe.cleaning, filters=tuple(r.for_workers(base) for r in filters)),
        limits=recipe.limits,
    )


def _needing_a_job(recipe: Recipe, is_pair: bool) -> Iterator[str]:
    """Name each setting by which `prepare` would drop rows, but only after a step of its own."""
    cleaning, default = recipe.cleaning, Cleaning()
    if is_pair:
        for key in ("min_length", "max_length", "max_ratio"):
            if (limit := getattr(cleaning, key)) not in (getattr(default, key), None):
                yield f"`{key}: {limit}`, which counts subwords"
        if cleaning.misaligned:
            yield "`misaligned`, which trains an aligner"
    if cleaning.near_duplicate:
        yield "`near_duplicate`, which needs the rows in an order"
    test_sets = [e.name for e in recipe.corpora if e.split != "train" or e.held_out]
    if test_sets and cleaning.remove_valid_and_test:
        yield f"`remove_valid_and_test: true`, which reads the corpus {test_sets[0]!r}"
