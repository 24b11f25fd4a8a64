"""Sentence pairs as chat messages, for fine-tuning a language model."""

from collections.abc import Sequence
from functools import cache

from cemat.common.errors import require_extra
from cemat.schemas.pairs import base_language


@cache
def language_names() -> dict[str, str]:
    """Return the English name of each language code, from IANA's registry."""
    require_extra("text")
    from langcodes.registry_parser import parse_registry

    return {
        entry["Subtag"]: entry["Description"][0].partition(" (")[0]
        for entry in parse_registry()  # type: ignore[no-untyped-call,unused-ignore]
        if entry.get("Type") == "language"
    }


def prompt(text: str, languages: Sequence[str], terms: Sequence[tuple[str, str]]) -> str:
    """Ask for a text's translation with the given terms. In one language, give just the text."""
    if languages[0] == languages[1]:
        return text
    source, target = (language_names().get(base_language(code), code) for code in languages)
    listed = "; ".join(f"{word} = {translation}" for word, translation in terms)
    hint = f" Use these terms: {listed}" if terms else ""
    return f"Translate from {source} to {target}.{hint}\n\n{text}"


def messages(question: str, answer: str) -> list[dict[str, str]]:
    """Return one exchange as the messages that chat templates take."""
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
