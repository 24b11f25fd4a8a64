"""The file of a statistical aligner: a table of counts by key."""

from collections.abc import Iterable

import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.files import check_version
from cemat.common.tables import open_table

# The keys are hashes of words' prefixes and stems, so a change to those needs a new version too.
FORMAT_VERSION = 1
SETTINGS_VERSION = 1
_VERSION_KEY = b"cemat.format_version"
ALIGNER_SCHEMA = pa.schema(
    {"key": pa.int64(), "count": pa.float32()}, {_VERSION_KEY: str(FORMAT_VERSION)}
)


def aligner_file(pair: str) -> str:
    """Return the name of a pair's aligner in a folder of shards."""
    return f"aligner.{pair}.arrow"


def settings_file(pair: str) -> str:
    """Return the name of the JSON with a saved aligner's `tokenized` and `dictionary`."""
    return f"aligner.{pair}.json"


def pairs_with_aligners(files: Iterable[str]) -> list[str]:
    """List the pairs whose aligners are among these files."""
    pairs = {name: name.removeprefix("aligner.").removesuffix(".arrow") for name in files}
    return [pair for name, pair in pairs.items() if name == aligner_file(pair)]


def check_aligner(content: bytes, path: str) -> None:
    """Raise an error unless this is an aligner in a format that this release knows."""
    try:
        schema = open_table(content).schema
        version = int((schema.metadata or {})[_VERSION_KEY])
    except (pa.ArrowInvalid, KeyError, ValueError) as error:
        raise CematError(f"{path} is not an aligner. Copy or prepare it again.") from error
    check_version(path, version, FORMAT_VERSION)
