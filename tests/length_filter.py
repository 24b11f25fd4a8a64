"""A filter from outside the package that gives scores."""

from dataclasses import dataclass

import cemat


@dataclass(frozen=True, kw_only=True)
class Length(cemat.Scorer):
    name: str = "length"

    def scores(self, pairs, languages, loaded):
        return [len(source) for source, _ in pairs]
