"""Markdown with tables and footnotes, without its front matter and blocks of code."""

import re

from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from cemat.pipeline.inputs.documents.html import paragraphs_of_html
from cemat.pipeline.inputs.documents.plain import decoded

# YAML or TOML. A rule at the top of a file is followed by no key.
_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+)[ \t\r]*\n(?=#|[\w-]+ ?[:=]).*?\n(?:\1|\.\.\.)[ \t\r]*$", re.S | re.M
)


def read(content: bytes, name: str, encoding: str) -> list[str]:
    text = _FRONT_MATTER.sub("", decoded(content, name, encoding))
    # With `breaks`, a line's end is kept, so that a word which it breaks can be mended.
    parser = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    html: str = parser.use(footnote_plugin).render(text)
    return paragraphs_of_html(html.replace("<br />\n", "<br />"), name)
