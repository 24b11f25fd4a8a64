"""The filter that compares a pair's sentence embeddings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from cemat.common.errors import CematError, require_extra
from cemat.common.files import checksum, fingerprint_items
from cemat.pipeline.cleaning.filters.filter import Scorer


@dataclass(frozen=True, kw_only=True)
class Embeddings(Scorer):
    """A filter that scores a pair by the cosine of its two sentences' embeddings.

    model: a multilingual Sentence Transformers model: a name on the Hugging Face hub, or a folder.
    revision: the hub's commit. The job pins the newest if none is given, and hashes a folder.
    """

    name: Literal["embeddings"] = "embeddings"
    model: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    min_score: Annotated[float, Field(ge=-1, le=1)] | None = 0.5

    def for_workers(self, base: Path) -> Self:
        require_extra("embeddings")
        if (folder := base / Path(self.model).expanduser()).is_dir():
            if not (folder / "modules.json").is_file():
                raise CematError(
                    f"{folder} has no modules.json. Give a Sentence Transformers model."
                )
            files = (path for path in sorted(folder.rglob("*")) if path.is_file())
            contents = ((str(path.relative_to(folder)), checksum(path)) for path in files)
            return replace(self, model=str(folder), revision=fingerprint_items(contents))
        from huggingface_hub import hf_hub_download

        with _explaining(self.model):
            listing = hf_hub_download(self.model, "modules.json", revision=self.revision)
        return replace(self, revision=Path(listing).parent.name)

    def set_up(self) -> Any:
        require_extra("embeddings")
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        with _explaining(self.model):
            return SentenceTransformer(self.model, revision=self.revision, trust_remote_code=False)

    def scores(
        self, pairs: Sequence[Sequence[str]], languages: Sequence[str], loaded: Any
    ) -> Sequence[float]:
        source, target = (
            loaded.encode(list(side), normalize_embeddings=True, show_progress_bar=False)
            for side in zip(*pairs, strict=True)
        )
        cosines: list[float] = (source * target).sum(axis=1).clip(-1, 1).tolist()
        return cosines


@contextmanager
def _explaining(model: str) -> Iterator[None]:
    """Explain the libraries' errors, which are of many types."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise CematError(
            f"The embeddings model {model!r} cannot be loaded ({cause}). Give a Sentence "
            "Transformers model that needs no code of its own: a name on the hub, such as "
            "sentence-transformers/LaBSE, or a folder that every worker sees."
        ) from None
