"""Filters from outside the package, which note each load and each batch in a file."""

import os
import time
from dataclasses import dataclass

import cemat


def note(path, event):
    with open(path, "a", encoding="utf-8") as log:
        log.write(f"{os.getpid()} {event}\n")


class Noting:
    def input_files(self):
        return []

    def set_up(self):
        note(self.log, f"{self.name} loads")
        time.sleep(0.05)
        return "loaded"


@dataclass(frozen=True, kw_only=True)
class Shouting(Noting, cemat.Filter):
    name: str = "shouting"
    log: str

    def drops_batch(self, pairs, languages, loaded):
        assert (languages, loaded) == (("de", "en"), "loaded")
        note(self.log, f"batch {len(pairs)}")
        return ["!!" in english for _, english in pairs]


@dataclass(frozen=True, kw_only=True)
class GermanWords(Noting, cemat.Scorer):
    name: str = "german_words"
    log: str

    def scores(self, pairs, languages, loaded):
        return [float("nan") if "?" in german else len(german.split()) / 10 for german, _ in pairs]
