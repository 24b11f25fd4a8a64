"""Gathering a crawl's pages by their sites, since only pages of one site are compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from cemat.common.ragged import Array
from cemat.pipeline.inputs.documents.pairs import NamedDocument
from cemat.pipeline.inputs.labels import best_mention
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import SIDES

# Of one site in one language, no more pages are compared than have this many characters.
SITE_CHARACTERS = 2**25
_HOST = re.compile(r"(?:\w+://)?(?:[^/?#]*@)?(?:www\.)?([^/?#:]*)")
# The pages of each site, by their language.
Sites = dict[str, dict[str, list[NamedDocument]]]


def site_of(url: str, languages: Iterable[str]) -> str:
    """Return a page's host, without `www.` and without a first part that names a language."""
    host = found[1] if (found := _HOST.match(url.lower())) else ""
    first, _, rest = host.partition(".")
    is_language = "." in rest and any(best_mention(code, first) is not None for code in languages)
    return rest if is_language else host


def pages_table(rows: pa.Table, language: str, file: int, languages: Languages) -> pa.Table:
    """Turn a chunk's rows into a row for each page, with its sentences and their lines."""
    documents = rows["document"].to_numpy()
    starts = np.flatnonzero(np.diff(documents, prepend=-1))
    offsets, urls = np.append(starts, len(rows)).astype(np.int32), rows["url"].take(starts)
    sentences, lines = (
        pa.ListArray.from_arrays(offsets, rows[name].combine_chunks())
        for name in (SIDES[0], "line")
    )
    return pa.table(
        {
            "site": [site_of(url or "", languages) for url in urls.to_pylist()],
            "url": urls.fill_null(""),
            "page": documents[starts] + (file << 32),
            "language": pa.repeat(language, len(starts)),
            "sentences": sentences,
            "lines": lines,
        }
    )


def site_hashes(pages: pa.Table) -> Array:
    sites = pages["site"].to_pylist()
    return np.array([xxhash.xxh3_64_intdigest(site.encode()) for site in sites], np.uint64)


def sites_in(pages: pa.Table, warnings: list[str]) -> Sites:
    """Gather the pages of the sites that have several languages.

    A page counts for its main language alone, and an address for its first page.
    """
    languages = pages.group_by("site").aggregate([("language", "count_distinct")])
    mixed = languages.filter(languages["language_count_distinct"].to_numpy() > 1)["site"]
    pages = pages.filter(pc.is_in(pages["site"], mixed.combine_chunks()))
    sites: Sites = defaultdict(lambda: defaultdict(list))
    sizes, seen = Counter[tuple[str, str]](), set[tuple[str, str]]()
    for site, language, page in _whole_pages(pages.take(pc.sort_indices(pages["page"]))):
        if (page.path, language) not in seen and sizes[site, language] < SITE_CHARACTERS:
            sites[site][language].append(page)
            sizes[site, language] += _characters(page.sentences)
            seen.add((page.path, language))
    warnings += (
        f"{site} has so much text in {language!r} that only the pages with its first "
        f"{SITE_CHARACTERS:,} characters were matched."
        for (site, language), size in sizes.items()
        if size >= SITE_CHARACTERS
    )
    return sites


def _whole_pages(pages: pa.Table) -> Iterator[tuple[str, str, NamedDocument]]:
    """Yield each page's site, main language and text. A page may have been cut between chunks."""
    rows = (row for batch in pages.to_batches(1_000) for row in batch.to_pylist())
    for _, run in groupby(rows, lambda row: row["page"]):
        parts, texts = list(run), defaultdict[str, dict[int, str]](dict)
        for part in parts:
            texts[part["language"]].update(zip(part["lines"], part["sentences"], strict=True))
        language = max(sorted(texts), key=lambda code: _characters(texts[code].values()))
        lines, sentences = zip(*sorted(texts[language].items()), strict=True)
        yield parts[0]["site"], language, NamedDocument(parts[0]["url"], sentences, lines)


def _characters(sentences: Iterable[str]) -> int:
    return sum(map(len, sentences))
