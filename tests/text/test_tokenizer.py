import marshal
import random
import shutil
import tempfile
import unicodedata

import jieba
import pytest
from sacremoses import MosesTokenizer

from cemat.common.errors import CematError
from cemat.common.lines import read_lines
from cemat.text import normalize
from cemat.text.tokenizers.jieba import Jieba
from cemat.text.tokenizers.kytea import Kytea
from cemat.text.tokenizers.moses import Moses
from cemat.text.tokenizers.registry import TOKENIZERS, load_tokenizers, save_tokenizers
from cemat.text.tokenizers.spaces import Spaces
from cemat.text.tokenizers.tokenizer import load_tokenizer
from tests.text.definition import moses_tokens, normalized

MOSES, JIEBA, FUGASHI = (TOKENIZERS[name]() for name in ("moses", "jieba", "fugashi"))
UNESCAPED = TOKENIZERS["moses_unescaped"]()
FRAGMENTS = [
    *".,'-" * 4,
    *" " * 14,
    *'"`´()[]<>&|%:;?!/@$«»„“”‘’‚–—…º',
    *"\xa0\t\r\xad\u200b\u200d\u2028\u3000\ufeff\x00\u0301",
    *["a", "B", "s", "5", "42", "٣", "ß", "한", "中", "कि", "😀", "cm", "nº"],
    *[
        "Hund",
        "sie",
        "und",
        "Aqxq",
        "aqxq",
        "ªº",
        "ǅa",
        "ⅷx",
        "{",
        "}",
        "pp",
        "Dipl",
        "DOT",
        "MULTI",
    ],
    *["No", "Mr", "Art", "z.B", "U.S", "etc", "don't", "l'", "...", "DOTMULTI", "''"],
]


def random_lines(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randrange(12))) for _ in range(count)]


def tokens(line, language, settings=MOSES):
    return load_tokenizer(language, settings)([line]).tolist()[0]


@pytest.fixture(scope="module")
def plain_jieba(tmp_path_factory):
    segmenter = jieba.Tokenizer()
    segmenter.tmp_dir = tmp_path_factory.mktemp("jieba")
    return lambda line: [word for word in segmenter.cut(normalized(line, "zh")) if word.strip()]


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "fr", "de", "cs", "ko"])
def test_moses_equals_sacremoses_on_hostile_punctuation(language):
    lines = random_lines(language, 6_000)
    found = load_tokenizer(language, MOSES)(lines).tolist()
    assert [x for x, y in zip(lines, found, strict=True) if y != moses_tokens(x, language)] == []


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_moses_without_escapes_equals_sacremoses(language):
    lines, plain = ["&amp; &apos;s", *random_lines(language, 1_500)], MosesTokenizer(language)
    clean = [normalized(line, language) for line in lines]
    wanted = [plain.tokenize(line, aggressive_dash_splits=True, escape=False) for line in clean]
    assert load_tokenizer(language, UNESCAPED)(lines).tolist() == wanted
    assert list(map(UNESCAPED.segmenter(language, b""), clean)) == wanted


def test_both_kinds_of_moses_are_saved_and_keep_their_own_tokens(tmp_path):
    save_tokenizers(tmp_path, {"de": MOSES, "en": UNESCAPED})
    escaping, plain = load_tokenizers(tmp_path).values()
    assert tokens("It's A-B", "en", escaping) == ["It", "&apos;s", "A", "@-@", "B"]
    assert tokens("It's A-B", "en", plain) == ["It", "'s", "A", "@-@", "B"]


def test_jieba_equals_plain_jieba(plain_jieba):
    lines = ["我来到北京清华大学。 他 说：“C++ 和 3.5%”", *random_lines(0, 500)]
    assert load_tokenizer("zh", JIEBA)(lines).tolist() == list(map(plain_jieba, lines))


def test_real_news_in_31_languages_equals_the_libraries(data, plain_jieba):
    paths = {path.name.split(".")[1]: path for path in (data / "ntrex").iterdir()}
    assert len(paths) == 32
    for language in sorted(set(paths) - {"ja"}):
        lines = list(read_lines(paths[language]))[:500]
        found = load_tokenizer(language, JIEBA if language == "zh" else MOSES)(lines).tolist()
        wanted = [plain_jieba(x) if language == "zh" else moses_tokens(x, language) for x in lines]
        assert found == wanted, language


def test_every_control_and_format_character_is_handled():
    for c in map(chr, range(0x110000)):
        if unicodedata.category(c) in ("Cc", "Cf"):
            wanted = c if c in "\u200c\u200d" else "" if c in "\xad\u200b" else " "
            assert normalize.clean_raw(f"a{c}b") == f"a{wanted}b", hex(ord(c))


@pytest.mark.parametrize(
    ("word", "language"), [("पुस्तक", "hi"), ("မြန်မာစာ", "my"), ("क्\u200dष", "hi"), ("ગુજરાતી", "gu")]
)
def test_no_mark_is_lost(word, language):
    assert "".join(tokens(word, language)) == word


def test_where_sacremoses_splits_a_word_is_as_the_docs_say():
    assert tokens("पुस्तक", "hi") == ["पुस्तक"]
    assert tokens("क्\u200dष", "hi") == ["क्", "\u200d", "ष"]


def test_romanian_keeps_its_diacritics_unless_asked():
    assert tokens("Ţară și țară", "ro") == ["Ţară", "și", "țară"]
    stripping = Moses(strip_diacritics=True)
    assert tokens("Ţară și țară", "ro", stripping) == ["Tara", "si", "tara"]


def test_tokenized_text_is_split_at_ascii_spaces_and_tabs_only():
    words = load_tokenizer("en", Spaces())([" a\xa0b  c\td, &amp; e\u2028f ", ""]).tolist()
    assert words == [["a\xa0b", "c", "d,", "&amp;", "e\u2028f"], []]


def test_jieba_ignores_a_cache_in_the_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "jieba.cache").write_bytes(marshal.dumps(({"我": 1, "我来": 9}, 10)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert Jieba.segmenter("zh", b"")("我来到北京") == ["我", "来到", "北京"]
    assert [path.name for path in tmp_path.iterdir()] == ["jieba.cache"]


def test_fugashi_yields_no_empty_tokens():
    assert tokens("赤い 傘と A/B", "ja", FUGASHI) == ["赤い", "傘", "と", "A", "/", "B"]


def test_kytea_yields_no_empty_tokens_from_a_path_with_spaces(data, tmp_path):
    model = shutil.copy(data / "kytea/ja-wiki-ws.mod", tmp_path / "my model (2).mod")
    words = tokens("赤い 傘と A/B", "ja", Kytea(model=str(model)))
    assert words == ["赤", "い", "傘", "と", "A", "/", "B"]


def test_a_file_that_is_no_kytea_model_is_refused():
    with pytest.raises(CematError, match="mine is not a KyTea model"):
        Kytea(model="mine").splitter("ja", b"not a model\n")


@pytest.mark.parametrize(
    ("line", "language", "settings"),
    [
        (
            "He said: \"It's a well-known [fact] & more,\" didn't he?",
            "en",
            MOSES,
        ),
        ("L'homme porte un t-shirt.", "fr", MOSES),
        ("He said: \"It's a well-known [fact] & more,\" didn't he?", "en", UNESCAPED),
        ("L'homme porte un t-shirt.", "fr", UNESCAPED),
        ("他在2019年买了iPhone X，花了3.5万元。", "zh", JIEBA),
        ("赤い傘とNew Yorkの1,000円。", "ja", FUGASHI),
    ],
)
def test_detokenizing_restores_ordinary_text(line, language, settings):
    assert settings.join(tokens(line, language, settings), language) == line


def test_no_hyphen_mark_survives_detokenizing():
    assert MOSES.join(["@-@", "a", "@-@", "@-@", "b", "@-@"], "de") == "-a--b-"
