"""The table of word tokenizers, and saving each language's choice among them."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from cemat.common.files import write_bytes
from cemat.common.settings import chosen_by_name, parse
from cemat.schemas.pairs import base_language
from cemat.schemas.text_setup import CODES_FILE, TOKENIZERS_FILE, TokenizersFile
from cemat.text.tokenizers.fugashi import Fugashi
from cemat.text.tokenizers.icu import Icu
from cemat.text.tokenizers.jieba import Jieba
from cemat.text.tokenizers.kytea import Kytea
from cemat.text.tokenizers.moses import Moses, UnescapedMoses
from cemat.text.tokenizers.spaces import Spaces
from cemat.text.tokenizers.tokenizer import WordTokenizer

TOKENIZERS: dict[str, type[WordTokenizer]] = {
    kind.name: kind for kind in (Moses, UnescapedMoses, Jieba, Kytea, Fugashi, Icu, Spaces)
}
AnyTokenizer = Annotated[WordTokenizer, chosen_by_name(TOKENIZERS, "a tokenizer", Moses.name)]


def default_tokenizer(language: str) -> WordTokenizer:
    """Return the tokenizer for a language that the recipe chooses none for.

    Japanese is only split at spaces, so raw Japanese needs a tokenizer in the recipe.
    """
    return {"zh": Jieba(), "ja": Spaces()}.get(base_language(language), Moses())


def parse_tokenizer(settings: Mapping[str, Any], origin: Path | str) -> WordTokenizer:
    """Build a tokenizer from its settings. `origin` is where messages say that they came from."""
    return parse(AnyTokenizer, settings, origin)


def save_tokenizers(
    folder: Path, tokenizers: Mapping[str, WordTokenizer], subwords: str = CODES_FILE
) -> None:
    """Write the tokenizers' settings, and copy each one's model file beside them."""
    languages = {}
    for language, tokenizer in sorted(tokenizers.items()):
        languages[language] = asdict(tokenizer)
        if tokenizer.model:
            name = languages[language]["model"] = f"{tokenizer.name}.{language}.mod"
            write_bytes(folder / name, Path(tokenizer.model).read_bytes())
    TokenizersFile(languages, subwords).save(folder)


def load_tokenizers(folder: Path) -> dict[str, WordTokenizer]:
    """Read each language's tokenizer, with its `model` as a path into `folder`."""
    saved = TokenizersFile.load(folder).languages.items()
    found = {code: parse_tokenizer(settings, folder / TOKENIZERS_FILE) for code, settings in saved}
    return {
        code: replace(each, model=each.model and str(folder / Path(each.model).name))
        for code, each in found.items()
    }
