import pytest

from tests.helpers import cemat, parallel, prepare, refused, succeeded, write_yaml


def test_show_has_links_and_noise_in_the_asked_direction(shards):
    out = succeeded(cemat("shards", "show", shards.folder, "--pair", "en-de", "-n", 5)).out
    assert out.count("train.en-de.de:") == out.count("links") == 5
    assert out.count("encoder input  [en]") == out.count("decoder input  [de]") == 5
    assert "↔" in out
    assert "<mask>→" in out
    refused(cemat("shards", "show", shards.folder, "--pair", "en-fr"), "de-en")


def test_corpus_text_cannot_steer_the_terminal(tmp_path):
    line = "[bold]x[/bold] \x1b[2J :smile:"
    result = succeeded(prepare(tmp_path, [parallel(tmp_path, "[red]\x1b", de=[line])]))
    out = result.out + succeeded(cemat("shards", "show", tmp_path / "shards")).out
    assert "\x1b" not in out
    assert "[bold]x[/bold] \\x1b[2J :smile:" in out


@pytest.mark.parametrize(
    ("objective", "pair", "phrase"),
    [
        ("mass", "de", "at positions"),
        ("mbart", "de", "<mask>"),
        ("mrasp", "en-de", "[de]→"),
        ("mrasp", "de", "does not train on"),
        ("nat", "en-de", "<mask>→"),
        ("unsupervised", "de", "encoder input  [tr]"),
    ],
)
def test_each_objective_shows_what_it_feeds(shards, objective, pair, phrase):
    flags = "--objective", objective, "--pair", pair
    assert phrase in succeeded(cemat("shards", "show", shards.folder, *flags)).out


def test_a_config_names_the_objective_unless_the_flag_does(shards, tmp_path):
    config = write_yaml(tmp_path / "mass.yaml", {"objective": "mass"})
    command = "shards", "show", shards.folder, "--pair", "de", "--config", config
    assert "at positions" in succeeded(cemat(*command)).out
    assert "at positions" not in succeeded(cemat(*command, "--objective", "mbart")).out
