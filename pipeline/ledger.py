"""The manifest of a finished job, and the warnings that its numbers call for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from importlib.metadata import version

from cemat.pipeline.assets import Assets
from cemat.pipeline.encode import BLOCK_ROWS, Encoded
from cemat.pipeline.plan import CorpusPlan, Job
from cemat.schemas.errors import CematError
from cemat.schemas.files import checksum
from cemat.schemas.lexicon import LEXICON_FILE
from cemat.schemas.manifest import Corpus, Manifest, add_counts
from cemat.schemas.text_setup import text_files

_NOTABLE_DROP = 0.1
_NOTABLE_UNKNOWN = 0.01


def write_manifest(results: Iterable[Encoded], job: Job, assets: Assets) -> None:
    by_corpus = defaultdict(list)
    for result in sorted(results, key=lambda result: result.block.place):
        by_corpus[result.block.corpus].append(result)
    corpora = tuple(_account(plan, by_corpus[plan]) for plan in job.corpora)
    blocks = [result.block for plan in job.corpora for result in by_corpus[plan]]
    warnings = [
        *(warning for block in blocks for warning in block.warnings),
        *assets.warnings,
        *(warning for corpus in corpora for warning in _corpus_warnings(corpus, job)),
    ]
    if job.dictionaries == ():
        warnings.append("No file in `dictionaries:` is for the recipe's languages.")
    vocabulary = job.vocabulary
    Manifest(
        written_by=f"cemat {version('cemat')}",
        vocabulary=assets.vocabulary,
        block_rows=BLOCK_ROWS,
        keep_text=job.keep_text,
        settings={
            "cleaning": asdict(job.cleaning),
            "vocabulary": {"merges": vocabulary.merges, "temperature": vocabulary.temperature},
            "dictionaries": {d.path.name: checksum(d.path) for d in job.dictionaries or ()},
            "libraries": {name: version(name) for name in ("sacremoses", "jieba")},
        },
        assets={n: checksum(job.staged / n) for n in (*text_files(job.staged), LEXICON_FILE)},
        corpora=corpora,
        warnings=tuple(dict.fromkeys(warnings)),
    ).save(job.staged)


def _account(plan: CorpusPlan, results: list[Encoded]) -> Corpus:
    if not results:
        raise CematError(
            f"The files of the corpus {plan.name!r} ({', '.join(plan.languages)}) hold no text. "
            "Fetch them again, or take the corpus out of the recipe."
        )
    return Corpus(
        name=plan.name,
        split=plan.split,
        languages=plan.languages,
        read=sum(result.block.lines for result in results),
        dropped=add_counts(result.dropped for result in results),
        shards=tuple(result.shard for result in results if result.shard),
    )


def _corpus_warnings(corpus: Corpus, job: Job) -> Iterator[str]:
    label = f"{corpus.name} ({corpus.split}, {corpus.pair})"
    for reason, count in corpus.dropped.items():
        if count > _NOTABLE_DROP * corpus.read:
            yield (
                f"{label}: {count / corpus.read:.0%} of its lines were dropped as {reason!r}. "
                "If they are good text, loosen `cleaning:` or use more `merges:`."
            )
    sides = [side for shard in corpus.shards for side in shard.sides]
    unknown, subwords = sum(s.unknown for s in sides), sum(s.subwords for s in sides)
    if unknown > _NOTABLE_UNKNOWN * subwords:
        yield (
            f"{label}: {unknown / subwords:.1%} of its subwords are <unk>. Learn the vocabulary "
            "from training text in the same scripts."
        )
    wants_links = job.dictionaries is not None and len(corpus.languages) == 2
    if wants_links and sides and not any(side.linked_words for side in sides):
        yield f"{label}: no word is linked. Add a dictionary for it to `dictionaries:`."
