"""Keeping the passwords and tokens of URLs out of all that is printed or stored.

No name tells a token from another parameter, so a web address's whole query counts as one.
Only the links to Google's console, which cemat itself writes, keep theirs.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_USER = re.compile(r"(?<=://)(?:[^\s/]{1,999}|[^\s/:]{0,999}:(?!\d+/|\s)[^\n]{1,99}?)(?=@)")
_QUERY = re.compile(
    r"""(?i)(https?://(?!console\.cloud\.google\.com/)(?:[^\s?]{1,2000}\?|[^\n?]{1,2000}\?(?=\S+=)))(\S*[^\s.,:;'")])"""
)


def without_secrets(data: T, stand_in: Callable[[str], str] = lambda _: "***") -> T:
    """Return a text, or plain data, with a `stand_in` for each secret of each URL in it."""
    hidden: Any = data
    if isinstance(data, str):
        hidden = _USER.sub(lambda user: stand_in(user[0]), data)
        hidden = _QUERY.sub(lambda url: url[1] + stand_in(url[2]), hidden)
    elif isinstance(data, dict):
        hidden = {key: without_secrets(value, stand_in) for key, value in data.items()}
    elif isinstance(data, list | tuple):
        hidden = type(data)(without_secrets(item, stand_in) for item in data)
    return hidden  # type: ignore[no-any-return]
