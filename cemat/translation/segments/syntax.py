"""The patterns of what is not prose: layout, markup and things to copy."""

import regex

from cemat.schemas.stand_ins import STAND_IN

_ATTRIBUTES = r"""(?:\s(?=[^<>=]{0,99}=)(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^<>"']){1,999}+|\s?/?)"""
_BLOCKS = (
    "article|aside|blockquote|body|br|button|caption|d[dlt]|div|figcaption|figure|footer|form"
    "|h[1-6]|head|header|hr|html|li|main|nav|[ou]l|option|p|section|table|t[dhr]|tbody|tfoot"
    "|thead|title"
)
_LINE_START = r"[ \t]*+(?:(?:>|\#{1,6}|[-*+•](?:\ \[[ x]\])?|\d{1,3}[.)](?=\ +\p{Lu}))\ +)++"
# What no sentence reaches across.
LAYOUT = regex.compile(
    rf"""(?ms:^[ \t]*+(```|~~~)[^`\n]*+\n.*?(?:^[ \t]*+\1|\Z))
    |(?is:<(script|style|pre)\b.*?(?:</\2>|\Z))
    |(?i:</?(?:{_BLOCKS}){_ATTRIBUTES}>|<![a-z][^<>]{{0,999}}>)
    |[\t\n\r\v\f\x85\u2028\u2029]
    |(?m:^\||\|$)|(?<=\ )\|(?=\ )""",
    regex.VERBOSE,
)
# A list's bullet, a heading's hashes, or a quotation's sign.
LINE_START = regex.compile(_LINE_START, regex.VERBOSE)

_IN_URL = r"[^\s<>\"`()\[\]\u3000-\u303f\uff00-\uffef]"
_URL_END = r"(?<![.,;:!?'*_~’”“»«…])"
_COPIED = rf"""
    (?P<ticks>`{{1,3}}+).{{1,2000}}?(?P=ticks)
    |(?i:<(?P<code>code|kbd|samp|tt|var)\b.{{0,2000}}?</(?P=code)>)
    |<(?:\w{{2,9}}://|[\w.+-]{{1,64}}@)[^\s<>]{{1,2000}}>
    |(?<![A-Za-z0-9])(?:
        (?i:[a-z]{{2,9}}://|www\.|mailto:)(?:{_IN_URL}|\({_IN_URL}{{0,200}}+\))+{_URL_END}
        |(?a:\w[\w.+-]{{0,64}}+@[\w-]{{1,64}}+(?:\.[\w-]{{1,64}}+)++)
        |(?a:[\w-]{{1,64}}+\.){{1,5}}
            (?:com|org|net|edu|gov|io|info|txt|pdf|html?|json|ya?ml|csv|py|js|png|jpe?g|docx?|xlsx?)
            \b(?:/{_IN_URL}*{_URL_END})?
        |{STAND_IN}\d(?a:\w*+)
        |(?a:[A-Za-z][\w.]{{0,64}}+\(\)|[A-Za-z][A-Za-z0-9]{{0,64}}+(?:_[A-Za-z0-9]++)++)
    )
    |(?<![^\s>(\[*"'“„«])(?:--[a-z][\w-]*+|[@\#][A-Za-z]\w*+|(?:~|\.{{0,2}})(?:/[\w.-]++){{2,}}/?{_URL_END}
        |[A-Z]:\\[\w.\\-]+{_URL_END})
    |(?a:[A-Za-z]{{0,30}}+)(?:
        (?<!\d)%(?:\d\$|\(\w{{1,64}}\))?[-+0\#]?\d{{0,3}}(?:\.\d\d?)?l{{0,2}}[sdifgxru@](?![a-z]{{3}})
        |(?<!\d)%\d\b|%\w{{2,64}}%|\$[A-Z_]{{2,64}}\b
        |[$%\#]?\{{\{{[^{{}}]{{1,200}}\}}\}}|\{{%.{{1,200}}?%\}}|[$%\#]?\{{[^\s{{}}]{{0,64}}\}}
    )(?a:[A-Za-z0-9]*+)"""
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]|[0-9\#*]\ufe0f?\u20e3"
_JOINED = r"[\p{Emoji_Modifier}\u200d\ufe0f\U000e0020-\U000e007f]"
_ADDRESS = r"\((?:[^()]|\([^()]{0,200}\)){0,2000}+\)|\[[^\[\]]{0,99}\]"
INLINE = regex.compile(
    rf"""(?P<copy>{_COPIED})
    |(?P<point>(?:{_EMOJI})(?:{_EMOJI}|{_JOINED})*+|<!--.{{0,2000}}?-->|\[\^\w{{1,20}}\])
    |(?P<entity>&(?:[A-Za-z]\w{{1,31}}|\#\d{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}});)
    |(?P<tag></?(?P<name>[A-Za-z0-9][\w:.-]{{0,40}}+){_ATTRIBUTES}>)
    |(?P<link>!?\[|\](?:{_ADDRESS})?)
    |(?P<emphasis>\*{{1,3}}|_{{1,3}}|~~)""",
    regex.VERBOSE,
)
# Text without any of these has no match of `INLINE`.
MAY_BE_INLINE = regex.compile(rf"[`<%$\#@{{&\[*_~/\\]|\w\.\w|--|\(\)|{_EMOJI}|:\S|{STAND_IN}\d")
