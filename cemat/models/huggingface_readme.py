"""The README of a Hugging Face export, with code that goes from raw text to a translation."""

from collections.abc import Callable, Iterator, Mapping
from inspect import getsource
from pathlib import Path
from textwrap import dedent
from typing import Any

import yaml

from cemat.models.nllb_codes import nllb_codes
from cemat.schemas.pairs import describe_directions, parse_direction
from cemat.text.languages import canonical_code
from cemat.text.normalize import ROMANIAN, UNPRINTED
from cemat.text.tokenizers.tokenizer import WordTokenizer
from cemat.trainer.run.model_folder import ModelCard

_HEAD = """---
{header}---

# A translator for {directions}

A Transformer of {shape.encoder_layers} + {shape.decoder_layers} layers and width {shape.width}, \
{origin}, and exported by cemat as {kind}.
It needs no remote code. Its data, licence and scores are for its author to add here.

## Use

"""
_WORD_USE = """The model reads words as its training text was cut, and the tokenizer cuts \
those into subwords.
The source begins with its language's tag, and the decoder starts with the target's.

```python
from __future__ import annotations
import re, unicodedata
from pathlib import Path
from sacremoses import MosesPunctNormalizer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

folder = "."
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSeq2SeqLM.from_pretrained(folder)
{functions}

def translate(lines, source={source!r}, target={target!r}):
    texts = [{tag}CUT[source](line) for line in lines]
    inputs = tokenizer(texts, return_tensors="pt", padding=True)
    start = tokenizer.convert_tokens_to_ids(f"[{{target}}]")
    said = model.generate(**inputs, decoder_start_token_id=start)
    return [JOIN[target](text) for text in tokenizer.batch_decode(said, skip_special_tokens=True)]


print(translate(["…"]))
```

## Limits

It was trained on single sentences, in the directions above alone. A character that its training
text lacked is unknown to it. `translate` takes a list of sentences, none of them empty or longer
than 1,022 subwords, and says at most 254 subwords for each.
"""
_LINE_USE = """The tokenizer takes raw text, and gives raw text back. The source begins with its \
language's tag,
{who_adds_tag}, and the decoder starts with the target's.

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

folder = "."
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSeq2SeqLM.from_pretrained(folder)


def translate(lines, {source}target={target!r}):
{inputs}
    start = tokenizer.convert_tokens_to_ids({tag})
    said = model.generate(**inputs, {start}=start)
    return tokenizer.batch_decode(said, skip_special_tokens=True)


print(translate(["…"]))
```

## Limits

It was trained on single sentences, in these directions alone. `translate` takes a list of
sentences, none of them empty or longer than 1,022 subwords, and says at most 254 subwords for each.
Its languages are: {languages}.
"""
_NLLB_INPUTS = "    tokenizer.src_lang = source\n"
_INPUTS = '    inputs = tokenizer(lines, return_tensors="pt", padding=True)'
_TAGGED_INPUTS = """    tag = tokenizer.convert_tokens_to_ids(f"[{source}]")
    ids = [[tag, *row] for row in tokenizer(lines).input_ids]
    inputs = tokenizer.pad({"input_ids": ids}, return_tensors="pt")"""
_NORMALIZE = """

def normalize(text, language):
    text = re.sub({unprinted}, " ", unicodedata.normalize("NFC", text))
    return MosesPunctNormalizer(language).normalize(re.sub("[\\\\xad\\\\u200b]", "", text))

"""


def _source(function: Callable[..., Any], name: str) -> str:
    """Return the source of a tokenizer's static method, as a plain function of that name."""
    text = dedent(getsource(function)).removeprefix("@staticmethod\n")
    return "\n" + text.replace(f"def {function.__name__}(", f"def {name}(", 1)


def _functions(
    sources: Mapping[str, WordTokenizer], targets: Mapping[str, WordTokenizer]
) -> Iterator[str]:
    """Yield the code that defines `CUT` and `JOIN`, taken from the tokenizers' own source."""
    yield _NORMALIZE.format(unprinted=ascii(UNPRINTED.pattern))
    yield from dict.fromkeys(_source(t.segmenter, f"load_{t.name}") for t in sources.values())
    yield from dict.fromkeys(_source(t.join, f"join_{t.name}") for t in targets.values())
    yield "\nCUT, JOIN = {}, {}"
    for code, each in sources.items():
        model = f"Path(folder, {Path(each.model).name!r}).read_bytes()" if each.model else 'b""'
        text = f"normalize(text, {canonical_code(code)!r})"
        text = text if each.takes_raw_text else "unicodedata.normalize('NFC', text)"
        text += f".translate(str.maketrans{ROMANIAN})" * each.strip_diacritics
        yield f"cut_{code} = load_{each.name}({canonical_code(code)!r}, {model})"
        yield f"CUT[{code!r}] = lambda text: ' '.join(cut_{code}({text}))"
    for code, each in targets.items():
        joined = f"join_{each.name}(text.split(), {canonical_code(code)!r})"
        yield f"JOIN[{code!r}] = lambda text: {joined}"


def _pairs(card: ModelCard) -> list[tuple[str, ...]]:
    """Return the card's directions, refusing a name that is no language's code."""
    pairs: list[tuple[str, ...]] = list(map(parse_direction, card.directions))
    for code in {code for pair in pairs for code in pair}:
        canonical_code(code)
    return pairs


def _head(card: ModelCard) -> str:
    """Return the README's metadata, its title and its description of the model."""
    header = {
        "language": sorted(set(map(canonical_code, _languages(card)))),
        "library_name": "transformers",
        "pipeline_tag": "translation",
    }
    return _HEAD.format(
        header=yaml.safe_dump(header),
        directions=describe_directions(card.directions),
        shape=card.model,
        origin=card.origin,
        kind="M2M-100" if card.model.architecture == "m2m_100" else "mBART",
    )


def readme(card: ModelCard, tokenizers: Mapping[str, WordTokenizer], caller_adds_tag: bool) -> str:
    """Return the text of the README for the Hugging Face export of a BPE model.

    caller_adds_tag: whether the caller, and not the tokenizer, puts the source's tag in front.
    """
    pairs = _pairs(card)
    sources, targets = (
        {code: tokenizers[code] for code in side} for side in zip(*pairs, strict=True)
    )
    return _head(card) + _WORD_USE.format(
        functions="\n".join(_functions(sources, targets)),
        source=pairs[0][0],
        target=pairs[0][1],
        tag='f"[{source}] " + ' * caller_adds_tag,
    )


def line_readme(card: ModelCard, caller_adds_tag: bool) -> str:
    """Return the text of the README for the Hugging Face export of a line model."""
    source, target = _pairs(card)[0]
    return _head(card) + _LINE_USE.format(
        who_adds_tag="given as an id" if caller_adds_tag else "which the tokenizer adds",
        source=f"source={source!r}, " * caller_adds_tag,
        target=target,
        start="forced_bos_token_id" if card.model.starts_with_eos else "decoder_start_token_id",
        inputs=_TAGGED_INPUTS if caller_adds_tag else _INPUTS,
        tag='f"[{target}]"',
        languages=", ".join(_languages(card)),
    )


def nllb_readme(card: ModelCard) -> str:
    """Return the text of the README for an export that has NLLB's own tokenizer class."""
    codes = nllb_codes(_languages(card))
    source, target = map(codes.get, _pairs(card)[0])
    return _head(card) + _LINE_USE.format(
        who_adds_tag="which the tokenizer adds",
        source=f"source={source!r}, ",
        target=target,
        start="forced_bos_token_id",
        inputs=_NLLB_INPUTS + _INPUTS,
        tag="target",
        languages=", ".join(codes.values()),
    )


def _languages(card: ModelCard) -> list[str]:
    return sorted({code for pair in _pairs(card) for code in pair})
