"""Pairs as chats: a prompt that is filled in with a row's source, and its target as the answer."""

import re
from collections.abc import Sequence
from functools import cache
from random import Random

from cemat.common.errors import CematError, require_extra
from cemat.schemas.pairs import Languages, base_language, is_bitext

TERMS, _TEXT = "{terms}", "{text}"
PLACEHOLDERS = "{source}", "{target}", TERMS, _TEXT
_WORD_IN_BRACES = re.compile(r"\{\w+\}")
_TO_TRANSLATE = (
    "Translate from {source} to {target}.\n\n{text}",
    "Translate from {source} to {target}. Use these terms: {terms}\n\n{text}",
)


def check_prompt(prompt: str) -> None:
    """Refuse a user's prompt that has no place for the sentence, or that cannot be written."""
    if _TEXT not in prompt:
        raise CematError(
            f"The prompt {prompt!r} has no place for the sentence. Add {_TEXT}, as in "
            "--prompt 'Translate into {target}: {text}'."
        )
    if re.search(r"[\ud800-\udfff]", prompt):
        raise CematError(f"The prompt {prompt!a} is not valid Unicode. Give it in UTF-8.")


def unknown_placeholders(prompts: Sequence[str]) -> list[str]:
    """List the words in braces that are not filled in, and so may be mistakes."""
    words = {word for prompt in prompts for word in _WORD_IN_BRACES.findall(prompt)}
    return sorted(words.difference(PLACEHOLDERS))


def question(
    text: str,
    languages: Languages,
    terms: Sequence[tuple[str, str]],
    prompts: Sequence[str],
    seed: int,
) -> str:
    """Fill in one of the prompts: for a row with terms, one that has a place for them.

    It takes one pass, so nothing in a sentence is taken for a placeholder. If no prompt can be
    filled in, it asks for a translation, and a task within one language gets just its text.
    """
    own = _TO_TRANSLATE if is_bitext(languages) else (_TEXT,)
    usable = [prompt for prompt in prompts if terms or TERMS not in prompt] or own
    fitting = [prompt for prompt in usable if (TERMS in prompt) == bool(terms)] or usable
    prompt = Random(f"{seed} {text}").choice(fitting) if len(fitting) > 1 else fitting[0]
    source, target = (language_names().get(base_language(code), code) for code in languages)
    listed = "; ".join(f"{word} = {translation}" for word, translation in terms)
    values = dict(zip(PLACEHOLDERS, (source, target, listed, text), strict=True))
    return _WORD_IN_BRACES.sub(lambda word: values.get(word[0], word[0]), prompt)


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


def messages(question: str, answer: str) -> list[dict[str, str]]:
    """Return one exchange as the messages that chat templates take."""
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
