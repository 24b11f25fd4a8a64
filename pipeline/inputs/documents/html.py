"""HTML, without its scripts, navigation and blocks of code."""

import codecs
import re

import regex
from lxml import etree

from cemat.pipeline.inputs.documents.markup import Role, paragraphs_in
from cemat.pipeline.inputs.documents.plain import decoded
from cemat.pipeline.inputs.documents.unreadable import UnreadableDocumentError, explaining_damage

_CHARSET = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]+)""",
    re.IGNORECASE | re.DOTALL,
)
# Browsers read these as their supersets. A declaration that can be read bytewise is not in UTF-16.
_MEANT = {
    **dict.fromkeys(("ascii", "iso8859-1"), "cp1252"),
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "iso8859-9": "cp1254",
    "utf-16": "utf-8",
}
_BLOCKS = re.compile(
    "address|article|aside|blockquote|caption|center|d[dlt]|details|div|fieldset|figcaption|figure"
    "|footer|form|h[1-6r]|header|legend|li|main|[ou]l|p|pre|section|summary|t[dhr]|table"
)
_UNREAD = re.compile(
    "audio|button|canvas|del|dialog|head|iframe|math|menu|nav|noscript|object|r[pt]|script|select"
    "|style|svg|template|textarea|title|video"
)
_UNREAD_VALUES = {
    "role": re.compile("navigation|banner|contentinfo|search|doc-(?:noteref|backlink|pagebreak)"),
    "aria-hidden": re.compile("true"),
    "hidden": re.compile(".*"),
    "style": re.compile(r".*(?:display: ?none|mso-list: ?Ignore).*", re.DOTALL),
    "class": re.compile(
        r"(?:.* )?(?:nav|navbar|navigation|menu|breadcrumbs?|sdfootnote(?:anc|sym)"
        r"|footnote-(?:ref|back|backref)|MsoFootnoteReference)(?: .*)?"
    ),
    # LibreOffice marks a page's running heads so.
    "title": re.compile("header|footer"),
}
_NOTE_MARK = re.compile(r"\W*(?:\d{1,3}|[a-z]|[*†‡]+)\W*")
_SOURCE_BREAK = regex.compile(r"[ \t]*+[\r\n]\s*+|[ \t]++")
_WIDE = regex.compile(r"(?:(?!\p{Hangul})[\p{East_Asian_Width=W}\p{East_Asian_Width=F}]){2}")


def _declared_encoding(content: bytes) -> str | None:
    label = next(filter(None, _CHARSET.findall(content[:8_192])), b"").decode()
    try:
        name = codecs.lookup(label.replace("windows-", "cp")).name
    except LookupError:
        return None
    return _MEANT.get(name, name)


def _is_unread(element: etree.Element) -> bool:
    if _UNREAD.fullmatch(tag := str(element.tag)):
        return True
    if tag in ("header", "footer"):
        in_text = next(element.iterancestors("article", "main", "blockquote"), None) is not None
        return not in_text and element.find(".//h1") is None
    if tag == "pre":
        return element.find("code") is not None
    if tag == "sup" and element.find(".//a") is not None:
        return bool(_NOTE_MARK.fullmatch("".join(element.itertext())))
    if tag == "a" and element.get("href", "").startswith("#") and element.find("sup") is not None:
        return bool(_NOTE_MARK.fullmatch("".join(element.itertext())))
    return tag != "body" and any(
        key in _UNREAD_VALUES and _UNREAD_VALUES[key].fullmatch(value)
        for key, value in element.items()
    )


def _role(element: etree.Element) -> Role | str:
    is_block = _BLOCKS.fullmatch(str(element.tag))
    if _is_unread(element):
        return "\n\n" if is_block else ""
    if element.tag == "pre":
        return f"\n\n{''.join(element.itertext())}\n\n"
    if element.tag == "br":
        return "\n"
    return Role.BLOCK if is_block else Role.INLINE


def _space_for(gap: regex.Match[str]) -> str:
    """As in a browser, a line's end in the source is a space, except within Chinese or Japanese."""
    around = gap.string[gap.start() - 1 : gap.start()] + gap.string[gap.end() : gap.end() + 1]
    return "" if "\n" in gap[0] and _WIDE.fullmatch(around) else " "


def paragraphs_of_html(text: str, name: str) -> list[str]:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    # The parser would drop what follows these tags, where a browser shows it.
    text = re.sub(r"(?i)</(?:body|html)\s*>", "", text)
    with explaining_damage(name, "HTML"):
        root = etree.fromstring(f"{text} <p>".encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():
        raise UnreadableDocumentError(
            f"{name}:{fatal[0].line}: its elements are nested too deeply, or one is too long. "
            "Open it in a browser, and save it as text.",
            "too_large",
        )
    main = root.find(".//main")
    body = root if main is None else main
    return paragraphs_in(body, _role, lambda text: _SOURCE_BREAK.sub(_space_for, text))


def read(content: bytes, name: str, encoding: str) -> list[str]:
    return paragraphs_of_html(decoded(content, name, _declared_encoding(content) or encoding), name)
