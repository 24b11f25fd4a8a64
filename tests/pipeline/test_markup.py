"""TMX, XLIFF, and the XML test sets of WMT and IWSLT."""

import pytest
from sacrebleu.dataset.wmt_xml import WMTXMLDataset

from cemat.common.errors import CematError
from tests.helpers import column, parallel, prepare, sentences, stats, succeeded, write
from tests.pipeline.test_formats import tmx
from tests.pipeline.test_tables import LAUGHS, flat, read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def memory(folder, units, languages, **recipe):
    write(folder / "c.tmx", tmx(units))
    corpus = {"name": "c", "tmx": "c.tmx", "languages": languages}
    return flat(succeeded(prepare(folder, [corpus], **recipe)))


def test_the_variant_that_is_asked_for_is_taken(tmp_path):
    units = [
        {"en": "a", "zh-CN": "简", "zh-TW": "繁", "pt-PT": "p"},
        {"en": "b", "zh-CN": "汉", "pt-BR": "q"},
        {"en": "c", "zh-Hant": "體", "DA-01": "d"},
    ]
    for code, texts in {"zh-TW": "繁體", "zh-Hans": "简汉", "pt-BR": "q", "da": "d"}.items():
        assert "".join(t for _, t in read(tmp_path, "c.tmx", tmx(units), ("en", code))) == texts
    assert read(tmp_path, "c.tmx", tmx(units), ("zh-TW", "zh-CN")) == [("繁", "简")]
    assert "mixes 'zh-CN' and 'zh-Hant'" in memory(tmp_path, units, ["en", "zh"])
    assert "'pt-BR' and 'pt-PT'" in memory(tmp_path, units[:1], ["en", "pt-BR"])
    assert column(tmp_path / "shards", "tgt_text") == ["p"]
    with pytest.raises(CematError, match="no unit in 'zh-TW'"):
        read(tmp_path, "c.tmx", tmx(units[1:2]), ("en", "zh-TW"))


@pytest.mark.parametrize(
    ("bad", "named"),
    [("&#x1E;", "U+001E"), ("\x0b", "U+000B"), ("&#55357;", "U+D83D"), ("&x;", "&x;")],
)
def test_one_bad_unit_is_counted_and_its_character_named(tmp_path, bad, named):
    units = [{"en": line, "de": line.upper()} for line in sentences(300)]
    said = memory(tmp_path, [{"en": f"a{bad}", "de": "b"}, *units], ["en", "de"])
    assert "c.tmx:4" in said
    assert named in said
    assert stats(tmp_path / "shards")["dropped"] == {"malformed": 1}


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ("Close it.<ph>&lt;br/&gt;</ph>Then wait.", "Close it. Then wait."),
        ('(Yes)<ph type="lb"/>(No)', "(Yes) (No)"),
        ("<bpt>&lt;b></bpt>B<ept>&lt;/b></ept>old <ph>&lt;br></ph>text<ph/>.", "Bold text."),
        ("It<ph>&amp;apos;</ph>s 我们<ph/>喜欢", "It's 我们喜欢"),
        ("a&nbsp;b <![CDATA[<&>]]>", "a\xa0b <&>"),
    ],
)
def test_codes_are_left_out_and_a_line_break_leaves_a_space(tmp_path, segment, text):
    assert read(tmp_path, "c.tmx", tmx([{"en": segment}]), ["en"]) == [(text,)]


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="de-DE" target-language="en-US"><body><group>
<trans-unit id="1"><source>Ein <g id="1">Hund</g><x id="2" ctype="lb"/>rennt.</source>
<target>A <g id="1">dog</g><x id="2"/>runs.</target><note>no</note>
<alt-trans><source>Alt</source><target>Old</target></alt-trans></trans-unit>
<trans-unit id="2"><source>Ja. Nein.</source>
<seg-source><mrk mtype="seg" mid="1">Ja.</mrk> <mrk mtype="seg" mid="2">Nein.</mrk></seg-source>
<target><mrk mtype="seg" mid="2">No.</mrk> <mrk mtype="seg" mid="1">Yes.</mrk></target></trans-unit>
<trans-unit id="3"><source>Offen</source><alt-trans><target>Guess</target></alt-trans></trans-unit>
<trans-unit id="4"><source>Kopie</source><target state="new">Kopie</target></trans-unit>
</group></body></file></xliff>"""
XLIFF_2 = """<x:xliff version="2.0" srcLang="de" trgLang="en" xmlns:x="urn:x"><x:file id="f">
<x:unit id="1"><mtc:matches><mtc:match><x:source>Alt</x:source><x:target>Old</x:target></mtc:match>
</mtc:matches><x:originalData><x:data id="d">&lt;br/></x:data></x:originalData>
<x:segment><x:source>Ein <x:pc id="1">Hund</x:pc><x:ph id="2" dataRef="d"/>rennt.</x:source>
<x:target>A <x:sc id="1"/>dog<x:ec startRef="1"/> runs.</x:target></x:segment>
<x:ignorable><x:source> </x:source></x:ignorable>
<x:segment><x:source>Ja.</x:source><x:target>Yes.</x:target></x:segment>
<x:segment><x:source>Nein.</x:source><x:target>No.</x:target></x:segment></x:unit>
<x:unit id="2"><x:segment><x:source>Offen</x:source></x:segment></x:unit>
<x:unit id="3" translate="no"><x:segment><x:source>X</x:source><x:target>X</x:target></x:segment>
</x:unit></x:file></x:xliff>"""


@pytest.mark.parametrize("content", [XLIFF_1, XLIFF_2], ids=["1.2", "2"])
def test_xliff_gives_its_translated_segments(tmp_path, content):
    pairs = [("A dog runs.", "Ein Hund rennt."), ("Yes.", "Ja."), ("No.", "Nein.")]
    assert read(tmp_path, "c.xlf", content) == pairs
    succeeded(prepare(tmp_path, [{"name": "c", "xliff": "c.xlf", "languages": ["en", "de"]}]))
    assert stats(tmp_path / "shards")["dropped"] == {"untranslated": 2}
    with pytest.raises(CematError, match="no unit in 'fr'"):
        read(tmp_path, "c.xlf", content, ("de", "fr"))


def xliff(*units, head=""):
    body = "".join(f"<trans-unit>{unit}</trans-unit>\n" for unit in units)
    return f'<xliff><file source-language="en" target-language="de">{head}{body}</file></xliff>'


def test_an_unfinished_target_is_no_translation(tmp_path):
    kept = "", 'state="needs-review-translation"', 'state="final" state-qualifier="fuzzy-match"'
    states = [f'state="{state}"' for state in ("new", "needs-translation", "initial")]
    states += [
        f'state-qualifier="{q}"' for q in ("fuzzy-match", "mt-suggestion", "rejected-length")
    ]
    units = [f"<source>a{n}</source><target {s}>b</target>" for n, s in enumerate([*kept, *states])]
    mark = '<mrk mtype="seg" mid="1">draft</mrk>'
    draft = '<sdl:seg-defs><sdl:seg id="1" conf="Draft"/></sdl:seg-defs>'
    units += [f"<seg-source>{mark}</seg-source><target>{mark}</target>{draft}"]
    assert read(tmp_path, "c.xlf", xliff(*units)) == [(f"a{n}", "b") for n in range(3)]
    initial = XLIFF_2.replace("<x:segment><x:source>Ja", '<x:segment state="initial"><x:source>Ja')
    assert [text for text, _ in read(tmp_path, "c.xlf", initial)] == ["A dog runs.", "No."]


def test_a_variable_stays_or_its_unit_is_counted(tmp_path):
    codes = '<x equiv-text="{{ tab }}"/>', "<ph>%1$s</ph>", '<ph disp="{0}"/>', '<x id="PH"/>'
    units = (f"<source>We sent {c} parcels.</source><target>{c} Pakete.</target>" for c in codes)
    wanted = [(f"We sent {v} parcels.", f"{v} Pakete.") for v in ("{{ tab }}", "%1$s", "{0}")]
    assert read(tmp_path, "c.xlf", xliff(*units)) == wanted
    succeeded(prepare(tmp_path, [{"name": "c", "xliff": "c.xlf", "languages": ["en", "de"]}]))
    assert stats(tmp_path / "shards")["dropped"] == {"variable": 1}
    bold, name = '<x equiv-text="&lt;b&gt;"/>', '<x equiv-text="user.name"/>'
    texts = f"{bold} Save", f"Hi {name}", '"<x/>"', "<x/>%", f"Hi {bold}<x/>{bold}, you", "Go.<x/>"
    units = (f"<source>{text}</source><target>b</target>" for text in texts)
    kept = [text for text, _ in read(tmp_path, "c.xlf", xliff(*units))]
    assert kept == ["Save", "Hi {user.name}", "Go."]


def test_keys_for_sources_are_told_and_an_embedded_file_is_passed(tmp_path):
    units = (f"<source>btn_{w}</source><target>{w}</target>" for w in ("Stapel", "Druck", "Ende"))
    head = f"<header><internal-file>{'QUJD' * 100_000}</internal-file></header>"
    write(tmp_path / "c.xlf", xliff(*units, head=head))
    corpus = {"name": "c", "xliff": "c.xlf", "languages": ["en", "de"]}
    assert "are keys" in succeeded(prepare(tmp_path, [corpus], limits={"record_bytes": 10**5})).err
    assert stats(tmp_path / "shards")["kept"] == 3


WMT = """<?xml version="1.0" encoding="UTF-8"?>
<dataset id="t"><collection id="general"><doc id="a" origlang="en">
<src lang="en"><p><seg id="1">A dog runs.</seg><seg id="2">R&amp;D</seg></p></src>
<ref lang="de" translator="A"><p><seg id="2">F&amp;E</seg><seg id="1">Ein Hund rennt.</seg></p>
</ref>
<ref lang="de" translator="B"><p><seg id="1">Es rennt.</seg><seg id="2">FE</seg></p></ref>
<hyp lang="de" system="S"><p><seg id="1">Hund.</seg><seg id="2">F</seg></p></hyp></doc>
<doc id="b" origlang="en" testsuite="x"><src lang="en"><p><seg id="1">Alone.</seg></p></src></doc>
<doc id="c" origlang="en" testsuite="x"><src lang="en"><p><seg id="1">A suite.</seg></p></src>
<ref lang="de" translator="A"><p><seg id="1">Eine Suite.</seg></p></ref></doc>
</collection></dataset>"""
IWSLT = """<?xml version="1.0" encoding="UTF-8"?>\n<mteval>\n<srcset setid="t">\n<doc docid="1">
<url>http://example.org</url>\n<title>A talk</title>\n<seg id="1"> {} </seg>\n<seg id="2"> {} </seg>
</doc>\n</srcset>\n</mteval>"""


@pytest.mark.parametrize("names", [("wmt.xml", "wmt.xml"), ("en.xml", "de.xml")])
def test_an_xml_test_set_gives_its_segments_and_takes_them_out_of_training(tmp_path, names):
    theirs = WMTXMLDataset._unwrap_wmt21_or_later(str(write(tmp_path / "wmt.xml", WMT)))
    write(tmp_path / "en.xml", IWSLT.format("A dog runs.", "R&D"))
    write(tmp_path / "de.xml", IWSLT.format("Ein Hund rennt.", "F&amp;E"))
    test = {"name": "t", "split": "test", "parallel": dict(zip(("en", "de"), names, strict=True))}
    train = parallel(tmp_path, en=["A dog runs.", "A cat."], de=["Da rennt er.", "Eine Katze."])
    succeeded(prepare(tmp_path, [train, test]))
    found = {side: column(tmp_path / "shards", f"{side}_text", "test/*") for side in ("src", "tgt")}
    assert dict(zip(*found.values(), strict=True)) == dict(
        zip(theirs["ref:A"], theirs["src"], strict=True)
    )
    assert column(tmp_path / "shards", "tgt_text") == ["A cat."]


@pytest.mark.parametrize(
    ("name", "root"),
    [("c.tmx", "tmx"), ("c.xlf", "xliff"), ("c.xml", "dataset"), ("c.xml", "mteval")],
)
def test_entities_are_never_expanded(tmp_path, name, root):
    secret = write(tmp_path / "secret", "secret")
    for doctype in (LAUGHS.decode(), f'<!DOCTYPE a [<!ENTITY b SYSTEM "{secret.as_uri()}">]>'):
        with pytest.raises(CematError, match="entities are not expanded"):
            read(tmp_path, name, f'{doctype}\n<{root}><seg id="1">&b;</seg></{root}>')


def test_deep_markup_is_refused(tmp_path):
    with pytest.raises(CematError, match="nested over"):
        read(tmp_path, "c.tmx", tmx([{"en": "<hi>" * 5_000}]))
