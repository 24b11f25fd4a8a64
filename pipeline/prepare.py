"""A whole job: hold the output, hand the workers their files, run the graph, publish."""

from collections.abc import Callable

from cemat.pipeline import storage
from cemat.pipeline.job import Job
from cemat.pipeline.output import holding, prune, publish
from cemat.pipeline.plan import Plan
from cemat.pipeline.steps.ledger import MANIFEST_NOTE
from cemat.pipeline.steps.stages import ERROR_NOTE, SOURCES_NOTE, used_files
from cemat.pipeline.store import Store
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Manifest


def prepare(plan: Plan, run: Callable[[Job], None]) -> Manifest:
    job, store = plan.job, Store(plan.job)
    with holding(job) as check_still_held:
        for content in plan.assets:
            store.put(content)
        store.write_note(SOURCES_NOTE, plan.sources)
        try:
            run(job)
        except Exception:
            if storage.is_file(store.note_path(ERROR_NOTE)):
                raise CematError(store.read_note(ERROR_NOTE)) from None
            raise
        if not storage.is_file(path := store.note_path(MANIFEST_NOTE)):
            raise CematError(
                f"The runner returned, but the job's result is not in {job.work}. Its workers "
                "must see that folder at the same path or URL, and the job must run to its end."
            )
        manifest = Manifest.from_bytes(storage.read_bytes(path), path)
        check_still_held()
        publish(manifest, job, store)
        prune(job, used_files(job, store).union(store.used))
    return manifest
