"""The README of a Hugging Face export, with code that goes from raw text to a translation."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from cemat.pipeline.text.languages import canonical_code
from cemat.pipeline.text.normalize import ROMANIAN, UNPRINTED
from cemat.pipeline.text.tokenizer import NEEDLESS_SPACE
from cemat.schemas.text_setup import TokenizerSettings
from cemat.trainer.model_folder import ModelCard

_PAGE = """---
{header}---

# A translator for {directions}

A Transformer of {shape.encoder_layers} + {shape.decoder_layers} layers and width {shape.width}, \
trained with cemat for {steps:,} steps and exported as mBART.
It needs no remote code. Its data, licence and scores are for its author to add here.

## Use

The model reads words as its training text was cut, and the tokenizer cuts those into subwords.
The source begins with its language's tag, and the decoder starts with the target's.

```python
import re, unicodedata
from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer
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
_NORMALIZE = """

def normalize(text, language):
    text = re.sub({unprinted}, " ", unicodedata.normalize("NFC", text))
    return MosesPunctNormalizer(language).normalize(re.sub("[\\\\xad\\\\u200b]", "", text))

"""
# For each tokenizer: what sets it up, and the words of `{text}`.
_CUTTERS = {
    "moses": ("", "MosesTokenizer({code!r}).tokenize({text}, aggressive_dash_splits=True)"),
    "jieba": ("import jieba", "' '.join(jieba.cut({text})).split()"),
    "kytea": (
        "import Mykytea\nkytea_{code} = Mykytea.Mykytea('-model ' + folder + {model!r})",
        "' '.join(kytea_{code}.getWS({text})).split()",
    ),
    "fugashi": (
        "import fugashi\ntagger = fugashi.Tagger()",
        "' '.join(word.surface for word in tagger({text})).split()",
    ),
    "spaces": ("", "unicodedata.normalize('NFC', text).split(' ')"),
}
_JOINERS = {
    "moses": "MosesDetokenizer({code!r}).detokenize(re.sub(' ?@-@ ?', '-', text).split())",
    "spaces": "text.strip()",
}


def _functions(
    sources: Mapping[str, TokenizerSettings], targets: Mapping[str, TokenizerSettings]
) -> Iterator[str]:
    yield _NORMALIZE.format(unprinted=ascii(UNPRINTED.pattern))
    for code, settings in sources.items():
        if setup := _CUTTERS[settings.name][0]:
            yield setup.format(code=code, model=f"/{Path(settings.model or '').name}")
    yield "CUT = {"
    for code, settings in sources.items():
        stripped = f".translate(str.maketrans{ROMANIAN})" * settings.strip_diacritics
        words = _CUTTERS[settings.name][1].format(
            code=code, text=f"normalize(text, {code!r}){stripped}"
        )
        yield f"    {code!r}: lambda text: ' '.join({words}),"
    yield "}\nJOIN = {"
    for code, settings in targets.items():
        unspaced = f"re.sub({NEEDLESS_SPACE.pattern!a}, '', text.strip())"
        joined = (
            _JOINERS[settings.name].format(code=code) if settings.name in _JOINERS else unspaced
        )
        yield f"    {code!r}: lambda text: {joined},"
    yield "}"


def readme(card: ModelCard, tokenizers: Mapping[str, TokenizerSettings], types_tag: bool) -> str:
    """types_tag: the caller, and not the tokenizer, puts the source's tag in front."""
    pairs = [tuple(map(canonical_code, name.split("-"))) for name in card.directions]
    sources, targets = (
        {code: tokenizers[code] for code in side} for side in zip(*pairs, strict=True)
    )
    header = {
        "language": sorted({*sources, *targets}),
        "library_name": "transformers",
        "pipeline_tag": "translation",
    }
    return _PAGE.format(
        header=yaml.safe_dump(header),
        directions=", ".join(map("-".join, pairs)),
        shape=card.model,
        steps=card.step,
        functions="\n".join(_functions(sources, targets)),
        source=pairs[0][0],
        target=pairs[0][1],
        tag='f"[{source}] " + ' * types_tag,
    )
