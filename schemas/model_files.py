"""The files of a model folder, and where a run keeps that folder."""

import os
from collections.abc import Callable, Iterable

MODEL_FOLDER = "model"
CARD_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
# Only a translator that cemat has trained has the first, and only one from `cemat fit` the second.
OPTIONAL_FILES = CASES_FILE, TUNING_FILE = "cases.arrow", "tuning.json"
# The card of a CTranslate2 export holds what CTranslate2's own files do not.
EXPORT_CARD, EXPORT_WEIGHTS = "cemat.json", "model.bin"
# For each kind of card, the model's other files, apart from those that turn text into ids.
MODEL_FILES = {
    CARD_FILE: (WEIGHTS_FILE,),
    EXPORT_CARD: (EXPORT_WEIGHTS, "config.json", "shared_vocabulary.json"),
}


def find_model_file(
    place: str, names: Iterable[str], is_file: Callable[[str], bool] = os.path.isfile
) -> str | None:
    """Find one of the named files in the folder `place`, or else in its `model` subfolder.

    This is what lets a user give a run wherever a model is wanted. `place` may be a URL.
    """
    folders = place.rstrip("/"), f"{place.rstrip('/')}/{MODEL_FOLDER}"
    return next(filter(is_file, (f"{folder}/{name}" for folder in folders for name in names)), None)
