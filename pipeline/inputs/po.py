"""The entry and the reader for gettext's `.po` files, which hold a program's translated strings."""

import codecs
import gettext
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.lines import without_compression
from cemat.pipeline.inputs.entry import Encoding
from cemat.pipeline.inputs.labels import best_mention, mentions
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import RecordsEntry, SkippedError, parsed_records
from cemat.pipeline.inputs.signatures import FileKind
from cemat.pipeline.inputs.whole_text import decoded, whole_content
from cemat.text.variants import closeness

if TYPE_CHECKING:
    from polib import POEntry, POFile

_CHARSET = re.compile(rb'"Content-Type:[^"\n]{0,40}charset=(?!CHARSET)([\w-]+)', re.IGNORECASE)
# A region is in capitals, as in `pt-BR`, so a last word in lower case is the language itself.
_BEFORE_LANGUAGE = re.compile(r"^.*(?:\.|[-_](?=[a-z]{2,3}$))")
_WHOLE_LINE = re.compile(r'(?:#.*|(?:msg\S+\s+)?"(?:[^"\\]|\\.)*+")?')
_READ_COMMENT = re.compile(r'#,|#~\s+(?:msg|")')
# Translators answer these with their own names, in GNOME and in KDE.
_CREDITS = re.compile("translator[-_]credits|Your (?:names|emails)")
_LINE_BREAK = re.compile(r"[\n\r\t\v\f]")
# A word with the mark of a menu's key, as in `_File`, `E&xit` and `~Edit`.
_MARKED_WORD = re.compile(r"(?<![A-Za-z\d])[A-Z]?[a-z]*+([_&~])(?!\w+;)[A-Za-z\d]+")
# A count that takes the general plural, and not a dual or a form for a few.
_SEVERAL = 5


class _Message(NamedTuple):
    """A text and its translation, with the reason for leaving them out if there is one."""

    msgid: str
    msgstr: str
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class PoEntry(RecordsEntry):
    """An entry of gettext's catalogues. A row's line number is that of its entry's `msgid`.

    msgstr: the language of the translations, in place of what the files say.
    encoding: the files' encoding, in place of their headers' `charset`.
    """

    po: Paths
    msgstr: str | None = None
    encoding: Encoding | None = None

    key: ClassVar[str] = "po"

    def read(self, reading: Reading) -> Iterator[Rows]:
        path = reading.source.paths[0]
        content = whole_content(reading.content(), path, FileKind.PO)
        text = decoded(content, path, self.encoding or _charset(content, path))
        catalogue = _catalogue(text, path)
        if not catalogue and not catalogue.metadata:
            raise CematError(f"{path} has no entries. Fetch it again, or leave it out.")
        header = {name.lower(): value for name, value in catalogue.metadata.items()}
        translated = self._translated_language(header, path)
        forms = _plural_forms(header, path)

        def parse(message: _Message) -> list[str]:
            msgid, msgstr = without_accelerators(*map(_one_line, message[:2]))
            texts = [msgstr if code == translated else msgid for code in self.asked]
            if message.reason:
                raise SkippedError(message.reason, [texts[place] for place in self.order])
            return texts

        messages = (
            (entry.linenum, message) for entry in catalogue for message in _messages(entry, forms)
        )
        return parsed_records(reading, messages, parse, self.order, are_lines=False)

    def _translated_language(self, header: Mapping[str, str], path: str) -> str | None:
        """Return the entry's language that `msgstr` is in, or None if it wants only `msgid`."""
        by_name = self._named_by(_label_in_path(path))
        by_header = label if mentions(label := header.get("language", "")) else None
        if not (stated := self.msgstr or by_header or by_name):
            raise CematError(
                f"{path} does not say which language it translates into. Give its header a "
                "`Language:`, or name it in the corpus: `msgstr: zu` (on a command, --read-as)."
            )
        translated = self._named_by(stated)
        if by_name not in (None, translated) and not self.msgstr:
            raise CematError(
                f"{path} has the name of a translation into {by_name!r}, but its header says "
                f"{stated!r}. Mend the header, or set `msgstr:` on the corpus to the right one."
            )
        others = [code for code in self.asked if code != translated]
        # Few files name the language of their `msgid`, which by custom is English.
        original = header.get("x-source-language") or ("" if translated else "en")
        if others and original and [self._named_by(original)] != others:
            raise CematError(
                f"{path} translates {original!r} into {stated!r}, and `languages:` asks for "
                f"{' and '.join(self.asked)}. Check the file and `languages:`."
            )
        return translated

    def _named_by(self, label: str) -> str | None:
        """Return the one of the entry's languages that a label names best, if it names any."""
        found = {code: m.code for code in self.asked if (m := best_mention(code, label))}
        return max(found, key=lambda code: closeness(code, found[code]), default=None)


def _label_in_path(path: str) -> str:
    """Return the `zu` of `zu.po`, `app.zu.po`, `en-zu.po` or `zu/LC_MESSAGES/app.po`."""
    folder, is_locale, _ = path.rpartition("/LC_MESSAGES/")
    stem = without_compression(storage.file_name(path)).rpartition(".")[0]
    return folder.rpartition("/")[2] if is_locale else _BEFORE_LANGUAGE.sub("", stem)


def _charset(content: bytes, path: str) -> str:
    """Return the encoding that a file declares, by a byte-order mark or in its header."""
    if content.startswith(codecs.BOM_UTF8) or not (found := _CHARSET.search(content)):
        return "utf-8"
    try:
        "".encode(name := found[1].decode())
    except (LookupError, UnicodeError):
        raise CematError(
            f"{path}: its header's charset, {name!r}, is unknown. Set `encoding:` on the corpus."
        ) from None
    return name


def _catalogue(text: str, path: str) -> "POFile":
    """Parse a file, and give each entry the number of its `msgid` line."""
    import polib

    # polib ends a line at U+2028 too, reads an unclosed string, and refuses some comments.
    lines = [" ".join(line.splitlines()).strip() for line in text.split("\n")]
    remedy = "Is it a .po file, and whole? `msgfmt --check` says what to mend."
    for number, line in enumerate(lines, 1):
        if not _WHOLE_LINE.fullmatch(line):
            raise CematError(f"{path}:{number}: expected a string in quotation marks. {remedy}")
    lines = [line if line[:1] != "#" or _READ_COMMENT.match(line) else "" for line in lines]
    try:
        catalogue = polib.pofile("\n".join([*lines, ""]), encoding="utf-8")
    except OSError as error:
        raise CematError(f"{path}: {error}. {remedy}") from None
    for entry in catalogue:
        following = range(max(entry.linenum, 1), len(lines) + 1)
        entry.linenum = next((n for n in following if "msgid" in lines[n - 1][:9]), len(lines))
    return catalogue


def _plural_forms(header: Mapping[str, str], path: str) -> tuple[int, int]:
    """Return the numbers of the forms that translate `msgid` and `msgid_plural`."""
    found = re.search(r"\bplural\s*=(?!\s*EXPRESSION)([^;]+)", header.get("plural-forms", ""))
    try:
        form_of = gettext.c2py(found[1].strip() if found else "n != 1")
        return form_of(1), form_of(_SEVERAL)
    except (ValueError, ZeroDivisionError) as error:
        raise CematError(f"{path}: its header's Plural-Forms is wrong: {error}. Mend it.") from None


def _messages(entry: "POEntry", forms: tuple[int, int]) -> Iterator[_Message]:
    """Yield an entry's message, or its singular and its plural. One form for both is the plural."""
    pairs = [(entry.msgid, entry.msgstr)]
    if entry.msgid_plural:
        originals = dict(zip(forms, (entry.msgid, entry.msgid_plural), strict=True))
        pairs = [(msgid, entry.msgstr_plural.get(form, "")) for form, msgid in originals.items()]
    for msgid, msgstr in pairs:
        reasons = {
            "obsolete": entry.obsolete,
            "untranslated": not msgstr.strip(),
            "fuzzy": entry.fuzzy,
            "credits": _CREDITS.fullmatch(msgid),
        }
        yield _Message(msgid, msgstr, next(filter(reasons.get, reasons), None))


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, _LINE_BREAK.split(text))))


def without_accelerators(msgid: str, msgstr: str) -> tuple[str, str]:
    """Remove the mark of a menu's key from both sides, or the whole key from `文件(_F)`.

    A label begins with a capital. A word that the translation repeats, as `sh_link`, is a name.
    """
    found = _MARKED_WORD.search(msgid) if msgid.lstrip("_&~")[:1].isupper() else None
    if not found or msgid.count(mark := found[1]) > 1 or msgstr.count(mark) > 1:
        return msgid, msgstr
    is_marked_title = found[0].startswith(mark) and found[0].istitle()
    if found[0] in msgstr and not is_marked_title:
        return msgid, msgstr
    key = re.compile(rf" ?[(（]{mark}\w[)）]|{mark}(?=\w)")
    return key.sub("", msgid), key.sub("", msgstr)
