"""Language codes."""

import langcodes

from cemat.schemas.errors import CematError


def canonical_code(code: str) -> str:
    """One code per language: `deu`, `DE` and `de_AT` are all `de`, and `cmn` is `zh`."""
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
