"""Building the lexicon that code-switching draws from."""

from collections.abc import Callable, Mapping
from itertools import permutations

import numpy as np

from cemat.dictionaries.word_pairs import WordPairs
from cemat.schemas.lexicon import Case, Lexicon
from cemat.schemas.ragged import Array, Ragged
from cemat.schemas.vocabulary import UNK

Spell = Callable[[str, list[str]], Ragged]
_DOTTED_I = ("tr", "az")


def casings(word: str, language: str) -> tuple[str, str, str]:
    """A dictionary word as listed, capitalized and in capitals: the order of `Case`."""
    dotted = word.replace("i", "İ") if language in _DOTTED_I else word
    return word, dotted[:1].title() + word[1:], dotted.upper()


def build_lexicon(
    pairs: WordPairs, corpus_keys: Mapping[str, Array], tags: Mapping[str, int], spell: Spell
) -> Lexicon:
    """Every translation, into the corpora's other languages, of every word in the corpora.

    corpus_keys: per language, the keys of the words that occur.
    spell(language, words): the subword ids of each word.
    A word is never its own translation, and a translation that needs `<unk>` is left out.
    """
    languages = sorted(corpus_keys, key=tags.__getitem__)
    edges = {}
    for source, target in permutations(languages, 2):
        table = pairs.between(source, target, corpus_keys[source])
        ends = np.stack([table["src"].to_numpy(), table["tgt"].to_numpy()])
        edges[source, target] = ends[:, ends[0] != ends[1]]

    keys, spellings = {}, []
    for language in languages:
        replaced = _distinct([ends[0] for (code, _), ends in edges.items() if code == language])
        replacing = _distinct([ends[1] for (_, code), ends in edges.items() if code == language])
        keys[language] = np.union1d(replaced, replacing)
        words = [pairs.spellings[language][key] for key in replacing.tolist()]
        spelled = _spell_casings(words, language, spell)
        lengths = np.zeros((len(keys[language]), len(Case)), np.int64)
        lengths[keys[language].searchsorted(replacing)] = spelled.lengths.reshape(-1, len(Case))
        spellings.append(Ragged.from_lengths(spelled.values, lengths.ravel()))

    sizes = [len(keys[language]) for language in languages]
    starts = dict(zip(languages, np.cumsum([0, *sizes]), strict=False))
    entries = [
        [starts[code] + keys[code].searchsorted(end) for code, end in zip(codes, ends, strict=True)]
        for codes, ends in edges.items()
    ]
    all_spellings = Ragged.concatenate(spellings)
    return Lexicon(
        np.repeat([tags[language] for language in languages], sizes).astype(np.int32),
        np.concatenate(list(keys.values())),
        _translations(np.hstack([np.empty((2, 0), np.int64), *entries]), all_spellings),
        all_spellings,
    )


def _distinct(arrays: list[Array]) -> Array:
    return np.unique(np.concatenate([np.empty(0, np.int64), *arrays]))


def _spell_casings(words: list[str], language: str, spell: Spell) -> Ragged:
    """Three rows per word. A casing with `<unk>` falls back to the listed one, or else is empty."""
    ids = spell(language, [form for word in words for form in casings(word, language)])
    rows = np.arange(len(ids))
    known = ids.with_values(ids.values == UNK).sums() == 0
    listed = rows - rows % len(Case)
    ids = ids.take(np.where(known, rows, listed))
    return ids.filter(known[listed][ids.rows])


def _translations(edges: Array, spellings: Ragged) -> Ragged:
    """edges: int [2, n], entries and their translations. Those with no spelling are dropped."""
    spelled = spellings.lengths[:: len(Case)] > 0
    entries, translations = edges[:, spelled[edges[1]]]
    order = np.lexsort((translations, entries))
    return Ragged.from_rows(translations[order], entries[order], len(spelled))
