"""The table of filters, which a recipe names under `cleaning: {filters: …}`."""

from typing import Annotated

from cemat.common.settings import chosen_by_name
from cemat.pipeline.cleaning.filters.copy import Copy
from cemat.pipeline.cleaning.filters.different_numbers import DifferentNumbers
from cemat.pipeline.cleaning.filters.embeddings import Embeddings
from cemat.pipeline.cleaning.filters.filter import Criterion
from cemat.pipeline.cleaning.filters.markup import Markup
from cemat.pipeline.cleaning.filters.misaligned import Misaligned
from cemat.pipeline.cleaning.filters.mojibake import Mojibake
from cemat.pipeline.cleaning.filters.near_duplicate import NearDuplicate
from cemat.pipeline.cleaning.filters.outside import import_filter
from cemat.pipeline.cleaning.filters.truncated import Truncated
from cemat.pipeline.cleaning.filters.wrong_language import WrongLanguage
from cemat.pipeline.cleaning.filters.wrong_script import WrongScript

FILTERS: dict[str, type[Criterion]] = {
    kind.name: kind
    for kind in (
        Copy,
        WrongScript,
        WrongLanguage,
        DifferentNumbers,
        Truncated,
        Markup,
        Mojibake,
        NearDuplicate,
        Embeddings,
        Misaligned,
    )
}
AnyFilter = Annotated[Criterion, chosen_by_name(FILTERS, "a filter", load=import_filter)]
