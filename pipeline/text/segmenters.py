"""Word segmenters for scripts without spaces. Each returns words that hold no whitespace."""

import tempfile
import warnings
from collections.abc import Callable, Iterable

from cemat.schemas.errors import CematError, require_extra

Segmenter = Callable[[str], list[str]]


def _without_whitespace(tokens: Iterable[str]) -> list[str]:
    return " ".join(tokens).split()


def load_jieba() -> Segmenter:
    with warnings.catch_warnings(action="ignore"):
        import jieba

    # Left to itself, jieba would load whatever `jieba.cache` anyone has put in the temporary
    # folder. Each process builds its own table instead, in under a second.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return lambda text: _without_whitespace(segmenter.cut(text))


def load_kytea(model: bytes, name: str) -> Segmenter:
    require_extra("kytea")
    import Mykytea

    # KyTea wants a file, and splits its options at spaces.
    with tempfile.NamedTemporaryFile() as file:
        file.write(model)
        file.flush()
        try:
            kytea = Mykytea.Mykytea(f"-model {file.name}")
        except RuntimeError as error:
            raise CematError(
                f"{name} is not a KyTea model ({error}). Point `model:` at an unpacked KyTea "
                "model, or choose `name: fugashi`, which needs no model file."
            ) from None
    return lambda text: _without_whitespace(kytea.getWS(text))


def load_fugashi() -> Segmenter:
    require_extra("fugashi")
    import fugashi
    import unidic_lite

    # The dictionary is named, or fugashi would prefer the full UniDic where it is installed.
    tagger = fugashi.GenericTagger(f'-r "{unidic_lite.DICDIR}/mecabrc" -d "{unidic_lite.DICDIR}"')
    return lambda text: _without_whitespace(word.surface for word in tagger(text))
