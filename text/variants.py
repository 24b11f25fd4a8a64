"""Variants of a language, such as its scripts and regions, and choosing among them.

A variant that is kept apart has a name such as `zh_Hant`, since `-` joins a direction's languages.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain, combinations

from langcodes import Language
from langcodes.data_dicts import MACROLANGUAGES

from cemat.common.errors import CematError
from cemat.text.languages import canonical_code, named_language

# Norwegian is Bokmål unless it is said to be Nynorsk.
_NORWEGIAN = {"no", "nb"}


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


def language_among(code: str, known: Collection[str]) -> str:
    """Return the known language or variant that a code stands for, or else its canonical code.

    A macrolanguage such as `qu` stands for its one known member, such as `quy`.
    """
    language = canonical_code(code)
    own = sorted(name for name in known if named_language(name) == language)
    if not own and (members := [name for name in known if _is_member(name, language)]):
        own = [name for name in members if name in _NORWEGIAN] or members
    elif language in own or variant_name(code) != language or code in own:
        return name_in_job(code, own)
    if len(own) > 1:
        raise CematError(f"{code!r} could be {' or '.join(own)}. Name one of them.")
    return own[0] if own else language


def directions_between(
    source: str | None, target: str | None, offered: Collection[tuple[str, str]]
) -> list[tuple[str, str]]:
    """Return the offered directions from `source` into `target`. None stands for any language."""
    known = set(chain.from_iterable(offered))
    source, target = (code and language_among(code, known) for code in (source, target))
    return [(s, t) for s, t in offered if source in (None, s) and target in (None, t)]


def _is_member(name: str, language: str) -> bool:
    return MACROLANGUAGES.get(name) == language or {name, language} == _NORWEGIAN


def name_in_job(code: str, apart: Iterable[str]) -> str:
    """Return the variant among those kept `apart` that a code asks for, or else its language."""
    language, ours = canonical_code(code), Language.get(code)
    script = ours.maximize().script if ours.script or ours.territory else None

    def fits(theirs: Language) -> bool:
        stated = theirs.script, theirs.territory
        if not any(stated):
            return theirs.language == ours.language
        return theirs.script in (None, script) and theirs.territory in (None, ours.territory)

    own = [name for name in apart if named_language(name) == language and name != language]
    return max((name for name in own if fits(Language.get(name))), key=len, default=language)


def is_same_language(first: str, second: str) -> bool:
    """Say whether two codes are of one language, whatever their variants."""
    languages = {canonical_code(first), canonical_code(second)}
    return len(languages) == 1 or languages == _NORWEGIAN


def is_other_script(asked: str, offered: str) -> bool:
    """Say whether two codes each give a script, and not the same. In Chinese, a region does too."""
    ours, theirs = Language.get(asked), Language.get(offered)
    is_stated = all(e.script or (e.territory and e.language == "zh") for e in (ours, theirs))
    return is_stated and ours.maximize().script != theirs.maximize().script


def is_other_region(asked: str, offered: str) -> bool:
    """Say whether two codes give different regions."""
    regions = {Language.get(code).territory for code in (asked, offered)}
    return len(regions) == 2 and None not in regions


def folding_warning(codes: Iterable[str], where: str) -> str | None:
    """Warn if codes that all become one language are of different scripts or regions."""
    for first, second in combinations(sorted(set(codes)), 2):
        if not closeness(first, second)[0] or is_other_region(first, second):
            apart = ", ".join(c for c in (first, second) if variant_name(c) != canonical_code(c))
            return (
                f"{where} {first!r} and {second!r}, which both become {canonical_code(first)!r}. "
                f"To keep them apart, ask for each by that code and add `variants: [{apart}]`."
            )
    return None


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
