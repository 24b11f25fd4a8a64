"""Building the lexicon that code-switching draws from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.word_pairs import WordPairs
from cemat.schemas.lexicon import Case, Lexicon
from cemat.schemas.pairs import base_language
from cemat.schemas.vocabulary import Vocabulary

Spell = Callable[[str, list[str]], Ragged]
_DOTTED_I = ("tr", "az")
_ROWS_AT_ONCE = 2**15


def in_case(words: list[str], case: Case, language: str) -> list[str]:
    """Return dictionary words in a case: as listed (`LOWER`), capitalized, or in capitals."""
    is_dotted = base_language(language) in _DOTTED_I
    dotted = [word.replace("i", "İ") for word in words] if is_dotted else words
    if case == Case.TITLE:
        return [first[:1].title() + word[1:] for first, word in zip(dotted, words, strict=True)]
    return list(map(str.upper, dotted)) if case == Case.UPPER else words


def build_lexicon(
    pairs: WordPairs, seen: Mapping[str, Array], vocabulary: Vocabulary, spellers: Sequence[Spell]
) -> Lexicon:
    """Build the lexicon of every corpus word's translations into the corpora's other languages.

    seen: per language, what `ListedSide.cases_in` says of its corpora.
    spellers: each takes a language and words, and returns each word's ids for one place in a line.
    A word is never its own translation, and a translation that needs `<unk>` is left out.
    """
    tags = vocabulary.tags
    languages = sorted(seen, key=tags.__getitem__)
    keys = np.concatenate([pairs.sides[language].keys for language in languages])
    sizes = [len(pairs.sides[language].keys) for language in languages]
    # From here on, words are numbered through all the languages in turn.
    starts = dict(zip(languages, np.cumsum([0, *sizes]).tolist(), strict=False))
    table = _joined(_translations(pairs, code, seen[code], starts, keys) for code in languages)
    wanted = _wanted_cases(table, np.concatenate([seen[language] for language in languages]))
    is_entry = wanted[Case.LOWER] | (table.lengths > 0)

    def spelled(language: str) -> Ragged:
        words, start = pairs.sides[language].spellings, starts[language]
        own = np.flatnonzero(is_entry[start : start + len(words)])
        spell = partial(_spell_cases, words.take(own), wanted[:, start + own].T, language)
        return _side_by_side([spell(each, vocabulary.roles.unk) for each in spellers])

    spellings = _joined(map(spelled, languages))
    return Lexicon(
        np.repeat([tags[language] for language in languages], sizes).astype(np.int32)[is_entry],
        keys[is_entry],
        _between_entries(table, is_entry, spellings.lengths[:: len(Case) * len(spellers)] > 0),
        spellings,
    )


def _translations(
    pairs: WordPairs, source: str, seen: Array, starts: Mapping[str, int], keys: Array
) -> Ragged:
    """Return a row of translations for each word of `source`, empty unless a corpus has the word.

    starts: the number of each language's first word. keys: the keys of all the words.
    """
    words, found = np.flatnonzero(reduce(np.logical_or, seen.T)), [np.empty(0, np.int64)]
    for target in starts.keys() - {source}:
        for _, table in pairs.translations(source, target, words):
            ours, theirs = words.repeat(table.lengths), table.values + starts[target]
            differ = keys.take(ours + starts[source]) != keys.take(theirs)
            found.append((ours << 32 | theirs).compress(differ))
    coded = sorted_distinct(np.concatenate(found))
    return Ragged.from_rows(coded.astype(np.int32), coded >> 32, len(seen))


def _joined(parts: Iterable[Ragged]) -> Ragged:
    """Concatenate rows as they come, as int32. Thirty languages' are too large to hold twice."""
    values, lengths = bytearray(), []
    for part in parts:
        values += part.values.astype(np.int32, copy=False).data
        lengths.append(part.lengths.astype(np.int32))
    return Ragged.from_lengths(np.frombuffer(values, np.int32), np.concatenate(lengths))


def _in_parts(table: Ragged) -> Iterator[tuple[int, Ragged]]:
    """Yield a table's rows in parts, each with the number of its first row."""
    for start in range(0, len(table), _ROWS_AT_ONCE):
        yield start, table.slice(start, start + _ROWS_AT_ONCE)


def _wanted_cases(table: Ragged, seen: Array) -> Array:
    """Say in which cases each word is needed as a translation: bool [cases, words].

    These are the cases of the words that it translates, and always its listed spelling.
    """
    wanted = np.zeros((len(Case), len(table)), bool)
    for start, part in _in_parts(table):
        wanted[Case.LOWER][part.values] = True
        for case in Case.TITLE, Case.UPPER:
            words = np.flatnonzero(seen[start : start + len(part), case])
            wanted[case][part.take(words).values] = True
    return wanted


def _spell_cases(
    words: pa.StringArray, wanted: Array, language: str, spell: Spell, unk: int
) -> Ragged:
    """Encode each word in each `Case`, as three rows of subword ids per word.

    wanted: bool [words, cases], the cases of the words that it replaces.
    A case that is not wanted, or has `<unk>`, falls back to the listed spelling. If that one is not
    wanted or has `<unk>`, all three rows are empty.
    """
    forms: list[str] = []
    rows = np.zeros(wanted.shape, np.int64)
    for case in Case:
        rows[wanted[:, case], case] = len(forms) + np.arange(wanted[:, case].sum())
        listed = words.filter(wanted[:, case]).to_numpy(zero_copy_only=False).tolist()
        forms += in_case(listed, case, language)
    ids = Ragged.concatenate([spell(language, forms), Ragged.from_lists([[]])])
    known = ((ids.with_values(ids.values == unk).sums() == 0) & (ids.lengths > 0))[rows] & wanted
    rows = np.where(
        known[:, [Case.LOWER]], np.where(known, rows, rows[:, [Case.LOWER]]), len(forms)
    )
    return ids.take(rows.ravel())


def _side_by_side(places: Sequence[Ragged]) -> Ragged:
    """Join the spellings for each place word by word. The first stands in for one that is empty."""
    if len(places) == 1:
        return places[0]
    first = np.arange(size := len(places[0]))
    rows = np.stack([first + size * n * (each.lengths > 0) for n, each in enumerate(places)])
    return Ragged.concatenate(places).take(
        rows.reshape(len(places), -1, len(Case)).swapaxes(0, 1).ravel()
    )


def _between_entries(table: Ragged, is_entry: Array, is_spelled: Array) -> Ragged:
    """Turn the table of words into one of entries, dropping translations that have no spelling.

    The result overwrites `table`.
    """
    entries = np.full(len(table), -1, np.int32)
    entries[is_entry] = np.where(is_spelled, np.arange(len(is_spelled)), -1)
    lengths, end = np.zeros(len(table), np.int64), 0
    for start, part in _in_parts(table):
        found = entries.take(part.values)
        kept = part.with_values(found).filter(found >= 0)
        table.values[end : end + len(kept.values)] = kept.values
        lengths[start : start + len(kept)], end = kept.lengths, end + len(kept.values)
    return Ragged.from_lengths(table.values[:end], lengths[is_entry])
