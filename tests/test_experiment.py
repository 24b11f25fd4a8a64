"""The experiment's runner, its configs and its verdicts."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import experiment
import harness
from cemat.common.errors import CematError
from cemat.translation.scoring import paired_bootstrap
from experiment import CONFIG, Experiment, Runner
from experiment_report import Bootstrap, Row, Scored, compare, noise_note, table, verdict
from tests.helpers import cemat, cemat_train, sentences, succeeded, write_yaml

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.mark.parametrize("name", ["multi30k", "switching", "paper"])
def test_each_row_of_the_shipped_experiments_has_valid_settings(name):
    experiment = Experiment.load(BENCHMARKS / f"experiments/{name}.yaml")
    for key in experiment.rows:
        assert experiment.stages(key, 1)[-1]["pairs"] == [experiment.direction]
    for recipe in experiment.recipes.values():
        held_out = [c["parallel"] for c in recipe["corpora"] if c.get("split", "train") != "train"]
        assert [(*files.values(),) for files in held_out] == list(experiment.splits.values())


@pytest.fixture
def runner(tmp_path, monkeypatch):
    """The shipped experiment. Its data is not read."""
    monkeypatch.setenv("CEMAT_DATA", str(tmp_path))
    return Runner(CONFIG, tmp_path, CONFIG.with_suffix(""), "test")


def test_the_saved_scores_come_from_todays_settings(runner):
    rows = runner.experiment.rows
    expected = {runner.saved(key, seed) for key in rows for seed in rows[key].seeds}
    assert set(runner.scores.iterdir()) == expected


def test_the_saved_scores_give_the_table_in_the_docs(runner):
    assert "\n".join(runner.report()) in (BENCHMARKS.parent / "docs/experiment.md").read_text(
        "utf-8"
    )


@pytest.mark.usefixtures("runner")
def test_the_saved_scores_of_switching_give_its_table_in_the_docs(tmp_path):
    scores = BENCHMARKS / "experiments/switching"
    *table, _, _ = Runner(scores.with_suffix(".yaml"), tmp_path, scores, "val").report()
    assert len(table) == 6
    assert "\n".join(table) in (BENCHMARKS.parent / "docs/experiment.md").read_text("utf-8")


def test_the_bootstrap_over_counts_is_sacrebleus():
    right = sentences(60)
    first, second = [*right[:30], *sentences(30, seed=1)], [*sentences(22, seed=2), *right[22:]]
    ours, theirs = (Bootstrap.of(Scored.of([], said, right, "en")) for said in (first, second))
    found = ours.bleu - theirs.bleu, ours.interval, ours.p_value(theirs)
    wanted = paired_bootstrap(first, second, [right], "en")["bleu"]
    assert found == pytest.approx(
        [wanted[key] for key in ("difference", "interval", "p_value")], abs=1e-3
    )
    assert 0.01 < found[2] < 0.5


def test_a_row_gets_the_steps_that_another_made_on_this_machine(runner, tmp_path):
    runner.scores = tmp_path
    Scored([100, 30], []).save(runner.saved("cemat", 1))
    for key, steps in ("mbart", [100, 30]), ("mass", [134, 30]):
        budgets = [(stage["max_minutes"], stage["max_steps"]) for stage in runner.stages(key, 1)]
        assert budgets == [(None, count) for count in steps]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"step_of": "a"}, r"yaml:\d+: rows.b.step_of: unknown key. Did you mean 'steps_of'"),
        ({"tuning": {"model": {"dropuot": 0.2}}}, "row b: model.dropuot: unknown key"),
        ({"tuning": {"recipe": "al"}}, "row b: there is no recipe 'al'. Did you mean 'all'"),
        ({"pretraining": {}}, "`pretraining` is empty"),
        ({"pretraining": {"objective": "mas"}}, "row b: .*'mass'"),
        ({"tuning": {"objective": "mine:Code"}}, "there is no objective 'mine:Code'"),
        ({"against": "c"}, "no row 'c'"),
        ({"steps_of": "c"}, "no row 'c'"),
        ({"stretch": 2}, "needs `steps_of`"),
        ({"steps_of": "b"}, "budgets of its own"),
        ({"steps_of": "a", "pretraining": {"objective": "mass"}}, "the same stages"),
        ({"steps_of": "a", "seeds": [1, 2]}, "add its seeds to row a"),
    ],
)
def test_a_row_that_cannot_be_run_is_refused_before_any_training(settings, said, tmp_path):
    rows = {"a": {"name": "A"}, "b": {"name": "B", **settings}}
    config = yaml.safe_load(CONFIG.read_text()) | {"rows": rows}
    with pytest.raises(CematError, match=said):
        Experiment.load(write_yaml(tmp_path / "config.yaml", config))


def test_a_report_needs_a_split_with_scores(runner, tmp_path):
    with pytest.raises(CematError, match=r"no split 'valid'\. Did you mean 'val'"):
        Runner(CONFIG, tmp_path, runner.scores, "valid")
    with pytest.raises(CematError, match="has no scores"):
        Runner(CONFIG, tmp_path, runner.scores, "val").report()


def test_a_row_changes_only_the_settings_that_it_names():
    experiment = Experiment.load(BENCHMARKS / "experiments/paper.yaml")
    experiment.rows["x"] = Row(name="X", pretraining={"data": {"monolingual": False}})
    stage = experiment.stages("x", 1)[0]
    assert stage["data"] == {"batch_tokens": 4096, "lanes": 8, "monolingual": False}
    assert stage["optimizer"]["decay_steps"] == 1_200_000


def test_a_run_is_named_after_the_recipe_whose_vocabulary_it_reuses():
    experiment = Experiment.load(BENCHMARKS / "experiments/paper.yaml")
    before = experiment.fingerprint(experiment.stages("scratch", 1))
    experiment.recipes["pc32"]["vocabulary"] = {"merges": 5}
    assert experiment.fingerprint(experiment.stages("scratch", 1)) != before


@pytest.mark.parametrize(
    ("differences", "p_values", "paper", "said"),
    [
        ([3, 2], [0.001, 0.01], 7.9, ""),
        ([3, 0.2], [0.001, 0.3], 7.9, "within noise"),
        ([3, -2], [0.001, 0.001], None, "within noise"),
        ([2], [0.001], -1.2, "against the paper"),
        ([-0.9], [0.001], -1.2, "within noise"),
    ],
)
def test_a_difference_counts_only_if_every_seed_has_it(differences, p_values, paper, said):
    assert verdict(differences, p_values, 1, paper) == said


def test_rows_are_compared_seed_by_seed():
    right = sentences(30)
    half = [*right[:15], *sentences(15, seed=1)]
    rows = {"a": Row(name="A"), "b": Row(name="B", against="a"), "c": Row(name="Not yet")}
    scored = {
        "a": {
            1: Scored.of([5], half, right, "en"),
            2: Scored.of([5], right, right, "en"),
            3: Scored.of([5], right, right, "en"),
        },
        "b": {2: Scored.of([9, 5], half, right, "en"), 3: Scored.of([8, 4], right, right, "en")},
    }
    first, second = compare(rows, scored)
    assert first.bleu == pytest.approx([50, 100, 100], abs=5)
    assert second.differences == pytest.approx({2: -50, 3: 0}, abs=5)
    del scored["a"][2]
    assert "| +0.0 (seed 3), within noise |" in list(table(compare(rows, scored)))[-1]
    assert f"is {100 - first.bleu[0]:.1f}, in" in noise_note([first])
    assert "| B | 2; 3 | 9 + 5; 8 + 4 |" in list(table([second]))[-1]


@pytest.mark.slow
def test_the_runner_shares_pre_training_and_resumes(generated, tmp_path, monkeypatch, capsys):
    def in_this_process(_python, _m, module, *arguments):
        result = succeeded((cemat if module == "cemat" else cemat_train)(*arguments))
        return SimpleNamespace(stdout=result.out)

    def printed_by(*arguments):
        monkeypatch.setattr(sys, "argv", ["experiment.py", *map(str, arguments)])
        experiment.main()
        return capsys.readouterr().out

    monkeypatch.setattr(experiment, "launch", in_this_process)
    monkeypatch.setattr(harness, "run", in_this_process)
    test = [str(generated / f"corpus/test.{code}") for code in ("en", "de")]
    stage = {"recipe": "few", "max_minutes": None, "max_steps": 2}
    corpora = [{"name": "few", "parallel": {"en": "few.en", "de": "few.de"}}]
    config = {
        "direction": "en-de",
        "slices": {"few.en": [test[0], 3, 20], "few.de": [test[1], 3, 20]},
        "splits": {"test": test},
        "recipes": {"few": {"corpora": corpora, "vocabulary": {"merges": 100}}},
        "pretraining": stage,
        "tuning": stage | {"objective": "nat"},
        "rows": {
            "b": {
                "name": "B",
                "pretraining": {"objective": "cemat"},
                "against": "a",
                "steps_of": "a",
            },
            "a": {"name": "A", "pretraining": {"objective": "cemat"}},
        },
    }
    path, out = write_yaml(tmp_path / "config.yaml", config), tmp_path / "out"
    command = path, "--out", out, "--rows", "b"
    printed = printed_by(*command)
    assert len(list(out.glob("runs/*/run.json"))) == 2
    assert len((out / "few.en").read_text().splitlines()) == 18
    assert "| A | +0.0, within noise |" in (out / "test.md").read_text() in printed
    shutil.rmtree(out / "runs")
    assert printed_by(*command) == printed
    next(out.glob("scores/test.b.*")).unlink()
    assert "| B |" in printed
    assert "| B |" not in printed_by(*command, "--report")
    assert not (out / "runs").exists()
    assert "No row has two seeds" in printed
    assert "<svg" in (out / "test.svg").read_text()
