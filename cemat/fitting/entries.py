"""The entries of a user's word lists as training pairs, which teach words that the corpus lacks."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.files import digest
from cemat.dictionaries.muse import WordList
from cemat.dictionaries.word_pairs import WordPairs
from cemat.pipeline.planning.plan import JobPlan
from cemat.pipeline.steps.lexicon import read_dictionary
from cemat.schemas.pairs import Direction
from cemat.schemas.rows import Origin

# So many entries are always used. More would take the time from a corpus with fewer rows.
_ALWAYS = 10_000
Entries = dict[Direction, list[tuple[str, str]]]


def own_word_lists(plan: JobPlan) -> list[WordList]:
    """Read a job's `word_lists:`."""
    own = [each for each in plan.job.dictionaries or () if each.origin == Origin.WORD_LIST]
    contents = {digest(content): content for content in plan.assets}
    return [read_dictionary(each, contents[each.content]) for each in own]


def entries_as_pairs(lists: list[WordList], rows: Mapping[Direction, int]) -> Entries:
    """Return the first entries, direct or through English, for each bitext of so many rows."""
    known, entries = WordPairs(lists, lambda _, words: words), Entries()
    for pair, count in rows.items():
        if not len((found := known.between(*pair)).src):
            continue
        source, target = (known.sides[pair[side]].spellings.take(found[side]) for side in (0, 1))
        listed = [w.words[w.languages.index(pair[0])] for w in lists if pair[0] in w.languages]
        order = pc.sort_indices(pc.index_in(source, pa.concat_arrays(listed)))
        sides = (side.take(order[: max(count, _ALWAYS)]).to_pylist() for side in (source, target))
        entries[pair] = list(zip(*sides, strict=True))
    return entries
