"""How many clean pairs each rule drops, and how many that were damaged in the way that it is for.

The pairs are English with each other language of NTREX. The rules were written on the first half of
the lines, and the second is scored.
"""

import random
import re
from collections.abc import Callable

from cemat.pipeline.cleaning.filters.registry import FILTERS
from harness import data_folder, lines, ntrex

rng = random.Random(1)
DAMAGE: dict[str, Callable[[str], str]] = {
    "different_numbers": lambda s: re.sub(r"\d+", lambda n: str(int(n[0]) + 1), s, count=1),
    "truncated": lambda s: s[: int(len(s) * rng.uniform(0.2, 0.6))],
    "markup": lambda s: rng.choice(["<b>{}</b>", "{}<br />", "&quot;{}", '<a href="x">{}']).format(
        s
    ),
    "mojibake": lambda s: s.encode().decode("cp1252", "replace"),
}

if __name__ == "__main__":
    corpora = [{c: lines(p) for c, p in each.items()} for each in ntrex(data_folder("ntrex"))]
    print("filter | clean pairs dropped | in the worst language | damaged pairs dropped")
    for name, damage in DAMAGE.items():
        rule, clean, caught = FILTERS[name](), {}, []
        for corpus in corpora:
            (code,) = set(corpus) - {"en"}
            pairs = list(zip(corpus["en"], corpus[code], strict=True))[len(corpus["en"]) // 2 :]
            clean[code] = sum(rule.drops(pair, ("en", code)) for pair in pairs) / len(pairs)
            damaged = [(a, bad) for a, b in pairs if (bad := damage(b)) != b]
            caught += [rule.drops(pair, ("en", code)) for pair in damaged]
        mean, worst = sum(clean.values()) / len(clean), max(clean, key=clean.__getitem__)
        print(
            f"{name} | {mean:.2%} | {clean[worst]:.1%} ({worst}) | {sum(caught) / len(caught):.0%}"
        )
