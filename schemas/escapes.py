"""What Moses writes in the place of some characters. Words in shards keep these."""

ESCAPES = {
    "@-@": "-",
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&#91;": "[",
    "&#93;": "]",
    "&#124;": "|",
    "&amp;": "&",
}


def unescaped(word: str) -> str:
    for escape, character in ESCAPES.items() if "&" in word or "@" in word else ():
        word = word.replace(escape, character)
    return word
