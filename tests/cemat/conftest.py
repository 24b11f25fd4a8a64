import pytest

from tests.helpers import parallel, prepare, sentences, succeeded, write

ODD_TOKENS = [
    *("null", "no", ":", "#", '"', "'", "\\", "~", "1e3", "-", "?", "[de]", "<unk>", "</s>"),
    *("<mask>", "a@@", "ab", "a\u2028b", "a\xa0b", "😀", "#fairseq:overwrite"),
]


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """Shards with tokens that other formats take for syntax, each of them a piece of its own."""
    folder = tmp_path_factory.mktemp("awkward")
    odd = [f"{' '.join(ODD_TOKENS)} {n} ax" for n in range(20)]
    english = ["the doghouse", "the dog saw the dog", "nothing", "=1+1 a\ttab", *odd]
    german = ["die Hundehütte", "der Hund sah den Hund", "gar keins", "- ein\rCR", *odd]
    settings = {"stage": "tokenized"}
    corpora = [
        parallel(folder, "news.v2 <b>|", settings, en=english, de=german),
        parallel(folder, "v", settings | {"split": "valid"}, en=["Ω dog"], de=["Hund Ωx"]),
        parallel(folder, "t", settings | {"split": "test"}, en=["x"], de=["y"]),
        parallel(folder, "m", settings, no=sentences(3, words=1)),
    ]
    write(folder / "muse/en-de.txt", ["dog hund", "doghouse hundehütte", "the die"])
    vocabulary, cleaning = {"merges": 55}, {"max_ratio": None}
    succeeded(
        prepare(folder, corpora, dictionaries="muse", vocabulary=vocabulary, cleaning=cleaning)
    )
    return folder / "shards"
