"""Language codes, and the scripts of a language."""

from functools import cache, lru_cache

import langcodes
from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES

from cemat.common.errors import CematError

# In the order of the released model's tags.
PC32_LANGUAGES = (
    *("ar", "en", "be", "bg", "de", "el", "af", "cs", "es", "fr", "gu", "he", "ja", "kk", "lt"),
    *("mt", "ro", "ru", "tr", "zh", "eo", "et", "fi", "hi", "it", "ka", "ko", "lv", "mn", "ms"),
    *("my", "sr", "vi"),
)
_SEVERAL_SCRIPTS = {
    "ja": "Hani Hira Kana",
    "ko": "Hang Hani",
    "ku": "Arab Latn",
    "mn": "Cyrl Mong",
    "pa": "Arab Guru",
    **dict.fromkeys(("az", "bs", "kk", "sr", "uz"), "Cyrl Latn"),
}
# Unicode has no property for these codes.
_UNICODE_SCRIPTS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hani Hira Kana", "Kore": "Hang Hani"}


def canonical_code(code: str) -> str:
    """Return the one code that cemat uses for a language, or raise `CematError`.

    `deu`, `DE` and `de_AT` are all `de`, and `cmn` is `zh`.
    """
    try:
        language = langcodes.Language.get(code).prefer_macrolanguage()
    except ValueError:
        language = langcodes.Language.make()
    if not (language.language and language.is_valid()):
        raise CematError(
            f"{code!r} is not a language code. Use an ISO 639 code such as de or zh, "
            "or one of qaa to qtz for a language that has none."
        )
    # langcodes calls Tagalog `fil`, but MUSE and most corpora call it `tl`.
    return "tl" if language.language == "fil" else language.language


def are_kin(first: str, second: str) -> bool:
    """Say whether two languages are one, or are of one macrolanguage, as `qu` and `quy` are."""
    codes = map(canonical_code, (first, second))
    return len({MACROLANGUAGES.get(code, code) for code in codes}) == 1


@cache
def scripts_of(language: str) -> tuple[str, ...]:
    """Return the ISO 15924 codes of a language's scripts, or () if they are unknown."""
    parsed, code = langcodes.Language.get(language), canonical_code(language)
    if not parsed.script and code in _SEVERAL_SCRIPTS:
        return tuple(_SEVERAL_SCRIPTS[code].split())
    if not parsed.script and code not in LIKELY_SUBTAGS:
        return ()
    script = str(parsed.maximize().script)
    return tuple(_UNICODE_SCRIPTS.get(script, script).split())


@lru_cache(maxsize=1_024)
def named_language(code: str) -> str | None:
    """Return the canonical code of the language that `code` names, or None if it names none."""
    try:
        return canonical_code(code)
    except CematError:
        return None
