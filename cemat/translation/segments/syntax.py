"""The patterns of what is not prose: layout, markup and things to copy.

They are found in place, since no parser of HTML or Markdown says where in a text its elements were.
Every repetition is bounded or possessive, so that time grows only with the text.
"""

import regex

_FLAGS = regex.VERBOSE | regex.V1
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A character of a word, in a script that has spaces between its words.
LETTER = rf"[\w--[{UNSPACED}]]"
_NAME = rf"[\w\---[{UNSPACED}]]{{1,64}}+"

_BOOLEANS = "allowfullscreen|async|autoplay|checked|controls|defer|disabled|download|hidden|loop"
_BOOLEANS += "|multiple|muted|open|readonly|required|selected|data-[a-z-]+"
_VALUE = r""""[^"]{0,9999}"|'[^']{0,9999}'|[^\s<>"']{1,999}+"""
_ATTRIBUTES = rf"(?:\s++(?:[\w:@.-]{{1,64}}+\s?=\s?(?:{_VALUE})|(?:{_BOOLEANS})\b))*+\s*+/?"
_TAG = rf"</?(?P<name>[A-Za-z0-9][\w:.-]{{0,40}}+){_ATTRIBUTES}>"


def _nested(opening: str, closing: str, other: str) -> str:
    """Return a pattern for what stands within brackets, which may hold eight levels of the same."""
    pattern = f"(?:{other})*+"
    for _ in range(8):
        pattern = f"(?:{other}|{opening}{pattern}{closing})*+"
    return pattern


_IN_BRACES = _nested(r"\{", r"\}", "[^{}]")
NO_TRANSLATE = r"""(?i:<(?!(?:[bh]r|img|input|meta|wbr)\b)(?P<kept>[a-z][\w:-]{0,40}+)(?=\s)
    (?=[^<>]{0,999}?(?:\stranslate\s?=\s?["']?no|[\s"'=]notranslate)\b)[^<>]*+(?<!/)>)"""
_SAME, _SAME_END = r"<(?P=kept)[\s>]", r"</(?P=kept)\s*+>"
_IN_KEPT = _nested(_SAME, _SAME_END, f"(?!{_SAME}|{_SAME_END}).")
_KEPT = rf"{NO_TRANSLATE}(?is:{_IN_KEPT}(?:{_SAME_END}|.*))"

_IN_URL = r"[^\s<>\"`()\[\]\u3000-\u303f\uff00-\uffef]"
_URL_END = r"(?<![.,;:!?'*_~’”“»«…|])"
_OWN_START = rf"(?<!{LETTER})"
_AFTER_SPACE = r"(?<![^\s>(\[*\"'“„«])"
_PRINTF = r"[-+0\#]?(?:\d{1,3}|\*)?(?:\.(?:\d\d?|\*))?[hlzL]{0,2}[sdifgxXceopru@]"
_ICU_SELECTOR = r"\{\s*+[\w.-]++\s*+,\s*+(?:plural|select|selectordinal)\s*+,"
_THINGS = {
    "not to be translated": _KEPT,
    "backticks": r"(?<![\w`])(?P<ticks>`{1,3}+)[^\n]{1,2000}?(?P=ticks)(?!`)",
    "code element": r"(?i:<(?P<code>code|kbd|samp|tt|var)[\s>](?s:.{0,2000}?)</(?P=code)>)",
    "autolink": r"<(?:\w{2,9}://|[\w.+-]{1,64}@)[^\s<>]{1,2000}>",
    "URL": rf"""(?<![A-Za-z])(?i:[a-z]{{2,9}}://|www\.|mailto:)
        (?:{_IN_URL}|\({_IN_URL}{{0,200}}+\))+{_URL_END}""",
    "e-mail address": rf"{_OWN_START}{_NAME}(?:[.+]{_NAME}){{0,9}}+@{_NAME}(?:\.{_NAME}){{1,9}}+",
    "domain or file": rf"""{_OWN_START}(?=\w\S\S)(?!\w\.)(?:{_NAME}[./]){{1,9}}(?<=\.)
        (?!\d)[a-z0-9]{{2,4}}(?!{LETTER})(?:/{_IN_URL}*{_URL_END})?""",
    "call": rf"{_OWN_START}{LETTER}{{1,64}}+(?:\.{LETTER}{{1,64}}+){{0,9}}+\(\)",
    "snake case": rf"{_OWN_START}[{LETTER}--_]{{1,64}}+(?:_[{LETTER}--_]++)++",
    "formula": rf"""{_OWN_START}(?:{LETTER}{{1,64}}+<(?:sub|sup(?=>[^<]*+</sup>\p{{L}}))>
        [^<]{{1,20}}+</su[bp]>){{1,20}}""",
    "flag, handle or hashtag": rf"{_AFTER_SPACE}(?:--|[@\#])[A-Za-z]{_NAME}",
    "a plural's number": rf"{_OWN_START}\#(?![\d\ufe0f\u20e3]|\ \d)",
    "path": rf"{_AFTER_SPACE}(?:(?:~|\.{{0,2}})(?:/[\w.-]++){{2,}}/?|[A-Z]:\\[\w.\\-]+){_URL_END}",
    "printf": rf"%%|(?<!\d)(?!(?<=\d\s)%\w\w)%(?:\d\$|\(\w{{1,64}}\))?{_PRINTF}",
    "variable": r"(?<!\d)%\d\b|%\w{2,64}%|\$[A-Z_]{2,64}\b",
    "ICU's quoted braces": r"'[{}]'|(?<!\w)'\{[^'\n]{0,200}+'",
    "braces": rf"[$%\#]?\{{{_IN_BRACES}\}}",
    "message that never ends": rf"{_ICU_SELECTOR}(?s:.*)",
    "TeX's command": r"(?<!\w)\\[a-z]{3,64}+",
}
_COPY = "|".join(_THINGS.values())

_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]|[0-9\#*]\ufe0f?\u20e3"
_JOINER = r"[\p{Emoji_Modifier}\u200d\ufe0f\U000e0020-\U000e007f]"
_TIME = r"(?:\d{4}-\d\d-\d\d[T\ ])?\d{1,3}(?::\d\d){1,2}(?:[.,:]\d{1,6})?Z?"
_TIMES = rf"{_TIME}(?:\ ?(?:--?>|[-–])\ ?{_TIME})?"
_POINTS = {
    "time stamp": rf"[\[<]{_TIMES}[\]>]",
    "emoji": rf"(?:{_EMOJI})(?:{_EMOJI}|{_JOINER})*+",
    "comment": r"<!--(?s:.{0,2000}?)-->",
    "footnote": r"\[(?:\^\w{1,20}|\d{1,3})\](?![(\[]\D)|(?i:<sup>\W?\d{1,3}\W?</sup>)",
    "escape": r"\\[*_`\#\[\]|~]",
}
_POINT = "|".join(_POINTS.values())
_ADDRESS = r"\((?:[^()]|\([^()]{0,200}\)){0,2000}+\)|\[[^\[\]]{0,99}\]"
INLINE = regex.compile(
    rf"""(?P<copy>{_COPY})|(?P<point>{_POINT})|(?P<tag>{_TAG})
    |(?P<entity>&(?:[A-Za-z]\w{{1,31}}|\#\d{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}});)
    |(?P<link>!?\[|\](?:{_ADDRESS})?)|(?P<emphasis>\*{{1,3}}|_{{1,3}}|~~)""",
    _FLAGS,
)
# Text that is only words, spaces and the usual punctuation has no match of `INLINE` or `LAYOUT`.
MAY_HAVE_SYNTAX = regex.compile(
    r"[^\p{L}\p{M}0-9\ ,.;:!?'\"()’“”„«»–，。-]|\.\w|--|\(\)|:\S", _FLAGS
)

_BLOCKS = (
    "article|aside|blockquote|body|br|button|caption|d[dlt]|div|figcaption|figure|footer|form"
    "|h[1-6]|head|header|hr|html|li|main|nav|[ou]l|option|p|section|table|t[dhr]|tbody|tfoot"
    "|thead|title"
)
_FENCE = r"[\ \t]*+(?P<fence>```|~~~)[^`\n]*+"
_VERBATIM = r"<(?P<element>script|style|pre)(?=[\s>])"
_BREAKS = {
    "fenced code": rf"(?m:^{_FENCE}(?:\n(?s:.*?)(?:^[\ \t]*+(?P=fence)++|\Z)|$))",
    "verbatim element": rf"(?is:{_VERBATIM}(?:(?!<(?P=element)[\s>]).)*?</(?P=element)>)",
    "one that never ends": rf"(?i:{_VERBATIM})[^<>]{{0,999}}+>\ *\r?\n(?s:.*)",
    "template's control": r"\{%[^{}]{1,200}%\}|\{\{(?:[\#/^][^{}]{1,200}+|else)\}\}",
    "block not to be translated": rf"(?=<(?:{_BLOCKS})\s){_KEPT}",
    "block tag": rf"(?i:</?(?:{_BLOCKS}){_ATTRIBUTES}>|<![a-z][^<>]{{0,999}}>)",
    "not within these": rf"(?:{_COPY}|{_POINT}|{_TAG})(*SKIP)(*FAIL)",
    "Fluent's selector": r"\{[^{}\n]{1,200}->",
    "line break or tab": r"[\t\n\r\v\f\x85\u2028\u2029]|\\[nrt](?![a-z]{2})|(?<![\w%])%n(?![a-z])",
    "table": r"(?m:^)\||\|(?<=(?m:^)\|[^\n]{1,999})|(?<=\ )\|(?=\ )",
}
# What no sentence reaches across.
LAYOUT = regex.compile("|".join(_BREAKS.values()), _FLAGS)
_LINE_STARTS = {
    "bullet, heading or quotation": r"(?:>|\#{1,6}|[-*+•](?:\ \[[\ x]\])?)\ +",
    "item's number": r"\d{1,3}(?:\)|(?P<dot>\.))\ +(?=\p{Lu})",
    "time stamp": rf"""(?:(?=00:|(?:0\d:\d\d\ \P{{Ll}}|[\d:]+\ \p{{Lu}})
        (?<!\ U(?=hr)|\ [AP](?=\.?M))|[\d-]+T?\ ?\d*:\d\d[:.,]|\S+\ ?--?>){_TIMES}
        |\({_TIMES}\))\ +""",
    "Fluent's key, variant or end": r"""[-.]?[a-zA-Z][\w.-]{1,99}\ =(?:\ +|$)|\}\ *
        |(?:\*|(?<=\ )|(?=\[(?:zero|one|two|few|many|other)\]))\[[\w.-]+\](?![(\[])\ *""",
}
LINE_START = regex.compile(rf"[\ \t]*+(?:{'|'.join(_LINE_STARTS.values())})++", _FLAGS)

# An ICU or Fluent message that chooses among branches, and a branch of either.
MESSAGE = regex.compile(rf"(?:{_ICU_SELECTOR}|(?P<fluent>\{{[^{{}}]+?->)){_IN_BRACES}\}}", _FLAGS)
ICU_BRANCH = regex.compile(rf"\{{(?P<text>{_IN_BRACES})\}}", _FLAGS)
FLUENT_BRANCH = regex.compile(
    rf"\[[\w.\ -]+\](?P<text>(?:(?!\*?\[[\w.\ -]+\](?!\())[^{{}}]|\{{{_IN_BRACES}\}})*+)", _FLAGS
)
# A placeholder that takes the next argument. A URL's escapes only look like one.
POSITIONAL = regex.compile(
    rf"""\{{(?:[:!][^{{}}]*+)?\}}|(?:%%|\{{{_IN_BRACES}\}})(*SKIP)(*FAIL)
    |%(?!\p{{AHex}}{{2}}(?<=://\S{{1,999}})){_PRINTF}""",
    _FLAGS,
)
# What begins a block that may go on in the next lines of a file.
OPENS_BLOCK = regex.compile(
    rf"""^{_FENCE}$|`[^`]++`(*SKIP)(*FAIL)|(?i:^\s*+{_VERBATIM}|{_VERBATIM}[^<>]*+>\s*$)
    |{NO_TRANSLATE}|(?P<comment><!--)|{_ICU_SELECTOR}""",
    _FLAGS,
)
# A line of a .po, WebVTT, SubRip or USFM file.
OTHER_FORMAT = regex.compile(
    rf"""(?m)^\ufeff?(?:msg(?:id|str|ctxt)\S*\ "|WEBVTT\b|{_TIME}\ -->\ {_TIME}(?:\ \w+:\S+)*\s*$
    |\\(?:id\ \w{{3}}|[cv]\ \d))""",
    _FLAGS,
)
