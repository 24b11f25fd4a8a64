"""Variants of a language, such as its scripts and regions, and choosing among them.

A variant that is kept apart has a name such as `zh_Hant`, since `-` joins a direction's languages.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache

from langcodes import Language

from cemat.common.errors import CematError
from cemat.pipeline.text.languages import canonical_code, named_language


@lru_cache(maxsize=4_096)
def closeness(asked: str, offered: str) -> tuple[bool, ...]:
    """Rank how well a variant of a language answers a request for one: by script, then by region.

    What a code leaves out is taken from Unicode's likely subtags, so `zh-TW` is `zh-Hant`.
    """
    ours, theirs = Language.get(asked), Language.get(offered)
    return (
        ours.maximize().script == theirs.maximize().script,
        ours.territory == theirs.territory,
        theirs.territory is None,
        ours.language == theirs.language,
        ours.maximize().territory == theirs.maximize().territory,
    )


def variant_name(code: str) -> str:
    """Return the name under which a variant is kept apart: `zho-hant` is `zh_Hant`."""
    language, parsed = canonical_code(code), Language.get(code)
    return "_".join(filter(None, (language, parsed.script, parsed.territory)))


def language_among(code: str, known: Iterable[str]) -> str:
    """Return the known language or variant that a code stands for, or else its canonical code."""
    language = canonical_code(code)
    own = sorted(name for name in known if named_language(name) == language)
    if len(own) > 1 and language not in own and variant_name(code) == language:
        raise CematError(f"{code!r} could be {' or '.join(own)}. Name one of them.")
    return max(own, key=lambda name: closeness(code, name), default=language)


def names_apart(codes: Collection[str]) -> dict[str, str]:
    """Give each code a name of its own. A language's likeliest variant gets the plain code."""
    names: dict[str, str] = {}
    for language in dict.fromkeys(map(canonical_code, codes)):
        own = [code for code in codes if canonical_code(code) == language]
        usual = max(own, key=lambda code: closeness(language, code))
        for code in own:
            parsed = Language.get(code)
            script = parsed.script if parsed.script != Language.get(usual).script else None
            parts = list(filter(None, (script, parsed.territory)))
            # Twi differs from Akan, to which it belongs, only by its code.
            name = "_".join([language, *parts]) if parts else parsed.language
            names[code] = language if code == usual else str(name)
    return names
