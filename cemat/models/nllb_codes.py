"""The language codes of NLLB-200 and M2M-100, and our tags for them."""

import re
from collections.abc import Iterable

from langcodes import Language

from cemat.text.languages import named_language
from cemat.text.variants import names_apart

# NLLB writes `deu_Latn`, and M2M-100 `__de__`. Codes that users add are not always so tidy.
_CODE = re.compile(r"([a-z]{2,3}_[A-Za-z]{4})|([a-z]{2,3})_XX|__([a-z]{2,3})__")
# M2M-100's code for Northern Sotho is its own.
_ISO_CODES = {"ns": "nso"}


def languages_of(tokens: Iterable[str]) -> dict[str, str]:
    """Return our name for the language of each token that is a language code."""
    found = {t: "".join(match.groups("")) for t in tokens if (match := _CODE.fullmatch(t))}
    codes = {token: _ISO_CODES.get(code, code) for token, code in found.items()}
    names = names_apart([code for code in codes.values() if named_language(code)])
    return {token: names[code] for token, code in codes.items() if code in names}


def nllb_codes(languages: Iterable[str]) -> dict[str, str]:
    """Return NLLB's code for each language, or one of that form for a language that it lacks."""
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

    published = {name: code for code, name in languages_of(FAIRSEQ_LANGUAGE_CODES).items()}

    def made_up(name: str) -> str:
        parsed = Language.get(name)
        parts = parsed.to_alpha3(), parsed.maximize().script, parsed.territory
        return "_".join(filter(None, parts))

    return {name: published.get(name) or made_up(name) for name in languages}
