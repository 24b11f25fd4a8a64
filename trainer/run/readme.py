"""The README of a model folder or a CTranslate2 export: what it is, and how to run it."""

from collections.abc import Sequence
from pathlib import Path

from cemat.common.files import write_bytes
from cemat.schemas.pairs import describe_directions
from cemat.schemas.text_setup import subword_file
from cemat.trainer.network.model import ModelConfig

_PAGE = """# {title}

A Transformer of {shape.encoder_layers} + {shape.decoder_layers} layers and width {shape.width}, \
{origin}.
Its subwords are those of `{subwords}`.

## Use

With cemat installed, and this folder as `MODEL`:

{use}"""
_TRANSLATE = """```sh
cemat translate MODEL -s {source} -t {target} < input.txt
```

```python
from cemat import Translator

print(Translator("MODEL").translate(["…"], "{source}", "{target}"))
```
"""
_FINE_TUNE = """```sh
cemat prepare recipe.yaml --out shards    # with `vocabulary: {reuse: MODEL}` in the recipe
cemat-train shards --init MODEL --objective at --pairs SRC-TGT --out run
```

It does not translate until it is fine-tuned in this way.
"""


def write_readme(
    folder: Path, shape: ModelConfig, origin: str, directions: Sequence[str] | None
) -> None:
    """Write the README of a folder that already holds the model's text files.

    origin: how it was made, as in "trained for 5 steps".
    directions: those that it translates, or None for a model that is only pre-trained.
    """
    title, use = "A pre-trained model", _FINE_TUNE
    if directions:
        source, _, target = directions[0].partition("-")
        title = f"A translator for {describe_directions(directions)}"
        use = _TRANSLATE.format(source=source, target=target)
    subwords = subword_file(folder).name
    page = _PAGE.format(title=title, shape=shape, origin=origin, subwords=subwords, use=use)
    write_bytes(folder / "README.md", page.encode())
