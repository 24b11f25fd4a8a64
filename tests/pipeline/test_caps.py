"""`max_sentences:` on a `monolingual:` entry."""

import pytest

from cemat.pipeline.plan import plan_job
from tests.helpers import prepare, refused, stats, succeeded, write


def corpus(folder, cap):
    for code in ("de", "en"):
        write(folder / code, [f"{code} line {number // 2}" for number in range(20)])
    return {"name": "news", "monolingual": {"de": "de", "en": "en"}, "max_sentences": cap}


@pytest.mark.parametrize(("cap", "kept"), [(3, [3, 3]), ({"deu": 4}, [4, 10])])
def test_a_cap_counts_the_lines_that_are_left_without_duplicates(tmp_path, cap, kept):
    succeeded(prepare(tmp_path, [corpus(tmp_path, cap)]))
    ledger = stats(tmp_path / "shards")
    assert [own["kept"] for own in ledger["corpora"]] == kept
    assert ledger["dropped"] == {"duplicate": 20, "over_cap": 20 - sum(kept)}


def test_a_changed_cap_leaves_the_entry_that_workers_read_by_unchanged(tmp_path):
    jobs = []
    for cap in (None, 3, {"de": 5}):
        text = f"corpora: [{corpus(tmp_path, cap)}]".replace("None", "null")
        jobs.append(plan_job(write(tmp_path / "recipe.yaml", [text]), tmp_path / "shards").job)
    assert jobs[0].entries == jobs[1].entries == jobs[2].entries
    assert jobs[0].budgets != jobs[1].budgets != jobs[2].budgets


@pytest.mark.parametrize("cap", [0, {"fr": 5}, {"de": -1}])
def test_a_cap_that_is_no_count_or_for_another_language_is_refused(tmp_path, cap):
    refused(prepare(tmp_path, [corpus(tmp_path, cap)]), "max_sentences")
