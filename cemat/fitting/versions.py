"""Noticing that the files which `cemat fit` planned for have changed."""

from collections import defaultdict
from pathlib import Path

from cemat.common import storage
from cemat.common.files import checksum, fingerprint
from cemat.common.secrets import without_secrets
from cemat.common.streams import content_hash
from cemat.pipeline.cleaning.filters.outside import outside_files
from cemat.pipeline.plan import plan_job

# A digest of each file, by its path. That of the recipe which names them has the empty path.
Versions = dict[str, str]


def input_versions(recipe: Path, shards: Path, own_recipe: str | None) -> Versions:
    """Return the versions of a recipe's files, and of the user's `own_recipe`."""
    plan, found = plan_job(recipe, shards), defaultdict[str, list[object]](list)
    paths = [path for source in plan.sources if not source.immutable for path in source.paths]
    paths += (str(path) for rule in plan.job.cleaning.filters for path in outside_files(rule))
    for path in dict.fromkeys([*paths, *filter(None, [own_recipe])]):
        is_remote = storage.is_url(path)
        version = storage.version_of(storage.describe(path)) if is_remote else content_hash(path)
        found[without_secrets(path)].append(version)
    for name, content in plan.job.vocabulary.files.items():
        found[name].append(content)
    for dictionary in plan.job.dictionaries or ():
        found[dictionary.name].append(dictionary.content)
    return {"": checksum(recipe)} | {path: fingerprint(own) for path, own in found.items()}


def changed_files(before: Versions, now: Versions) -> list[str]:
    """List the files that differ. One that an edit of the recipe adds or removes does not."""
    paths = {*before} | {*now} if before.get("") == now[""] else {*before} & {*now}
    return sorted(path for path in paths if path and before.get(path) != now.get(path))
