"""A line model as a Hugging Face tokenizer, which takes raw text and has the model's own ids."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.models.nllb_codes import nllb_codes
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.text_setup import subword_file
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.huggingface import HuggingFaceModel
from cemat.text.subwords.huggingface_file import with_vocabulary
from cemat.text.subwords.sentencepiece_file import (
    BPE,
    CONTROL,
    NORMAL,
    SPACE,
    UNIGRAM,
    UNKNOWN,
    USER_DEFINED,
    ModelFile,
    ScoredPiece,
)

_CONTROL = r"[\x{0}-\x{1f}\x{7f}-\x{9f}]"
_OUTER_SPACES = r"\A +| +\z"
# What a tokenizer is checked on besides the model's own text.
_AWKWARD = "  Two  spaces,\ta tab ", "Cafe\u0301 10\xa0000 «\u202fŁ\u202f» 王伟 🙂", "ﬁn…\x07 ½"
_REMEDY = "Export with --format ctranslate2."


def _merges(pieces: Sequence[ScoredPiece]) -> list[tuple[str, str]]:
    """List the merges of a SentencePiece BPE: each way to make a piece of two, best piece first."""
    scores = {piece.text: piece.score for piece in pieces if piece.kind == NORMAL}
    ranked = sorted(scores, key=lambda text: -scores[text])
    splits = ((text[:n], text[n:]) for text in ranked for n in range(1, len(text)))
    return [(left, right) for left, right in splits if left in scores and right in scores]


def _normalizers(file: ModelFile) -> Iterator[Any]:
    """Yield the steps that prepare a line: ours, and then the model's own."""
    yield normalizers.Replace(Regex(_CONTROL), " ")
    yield normalizers.NFC()
    if file.character_map:
        yield normalizers.Precompiled(file.character_map)
    if file.squeezes_spaces:
        yield normalizers.Replace(Regex(" {2,}"), " ")
        yield normalizers.Replace(Regex(_OUTER_SPACES), "")
    if not file.has_byte_fallback:
        yield normalizers.Replace(SPACE, " ")
    if file.adds_space:
        yield normalizers.Prepend(" ")


def _name_breaker(pieces: Sequence[ScoredPiece]) -> Any:
    """Make the step that cuts a special token's or a byte's name before its last character.

    A unigram model would otherwise read that name in a text as the token.
    """
    names = [piece.text for piece in pieces if piece.kind in (CONTROL, UNKNOWN)]
    ends = [f"(?<={re.escape(name[:-1])}){re.escape(name[-1])}" for name in names]
    pattern = Regex("|".join([*ends, "(?<=<0x[0-9A-F]{2})>"]))
    return pre_tokenizers.Split(pattern, "merged_with_next")


def from_sentencepiece(file: ModelFile, vocabulary: Vocabulary) -> Any:
    """Convert a SentencePiece model to a `tokenizers.Tokenizer`.

    Its pieces hold a plain space for `▁`, so that a `▁` in the text can fall back to bytes.
    """
    named = zip(file.pieces, vocabulary.texts, strict=False)
    pieces = [piece._replace(text=text.replace(SPACE, " ")) for piece, text in named]
    unk = vocabulary.roles.unk
    if file.algorithm == UNIGRAM:
        scored = [(text, score) for text, score, _ in pieces]
        core = Tokenizer(models.Unigram(scored, unk, file.has_byte_fallback))
        core.pre_tokenizer = _name_breaker(pieces)
    elif file.algorithm == BPE:
        whole = sorted((p.text for p in pieces if p.kind == USER_DEFINED), key=len, reverse=True)
        ids = {piece.text: number for number, piece in enumerate(pieces)}
        unknown = {"unk_token": pieces[unk].text, "byte_fallback": file.has_byte_fallback}
        core = Tokenizer(
            models.BPE(ids, _merges(pieces), fuse_unk=True, ignore_merges=bool(whole), **unknown)
        )
        if whole:
            pattern = Regex("|".join(map(re.escape, whole)))
            core.pre_tokenizer = pre_tokenizers.Split(pattern, "isolated")
    else:
        raise CematError(f"`tokenizers` has only SentencePiece's unigram and BPE models. {_REMEDY}")
    core.normalizer = normalizers.Sequence(list(_normalizers(file)))
    core.decoder = decoders.ByteFallback()
    return core


def make_line_tokenizer(model: Path, vocabulary: Vocabulary, source: str | None) -> Any:
    """Make the Hugging Face tokenizer of a model folder, given its stored vocabulary.

    With a `source`, it puts that language's tag in front. Text never becomes a special token.
    """
    path, texts, roles = subword_file(model), vocabulary.texts, vocabulary.roles
    if path.name == HuggingFaceModel.file:
        core = Tokenizer.from_buffer(path.read_bytes())
    else:
        core = from_sentencepiece(ModelFile.parse(path.read_bytes()), vocabulary)
    if core.decoder:
        tidy = decoders.Replace(Regex(_CONTROL), " "), decoders.Replace(Regex(_OUTER_SPACES), "")
        core.decoder = decoders.Sequence([core.decoder, decoders.Fuse(), *tidy])
    core.add_special_tokens([s.text for s in vocabulary.symbols if s.kind != "piece"])
    tag = [vocabulary.tags[source]] if source else []
    core.post_processor = processors.TemplateProcessing(
        [*(texts[i] for i in tag), "$A", texts[roles.eos]],
        special_tokens=[(texts[i], i) for i in (*tag, roles.eos)],
    )
    return _wrapped(core, vocabulary)


def _wrapped(core: Any, vocabulary: Vocabulary, **more: Any) -> Any:
    roles = vocabulary.roles._asdict()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        **{f"{role}_token": vocabulary.texts[number] for role, number in roles.items()},
        **more,
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
        model_max_length=MAX_POSITIONS,
        model_input_names=["input_ids", "attention_mask"],
    )


def save_nllb_tokenizer(
    model: Path, vocabulary: Vocabulary, source: str, folder: Path
) -> Vocabulary:
    """Save a model's tokenizer as NLLB's own class. Return its vocabulary, with NLLB's codes."""
    codes = {vocabulary.tags[name]: code for name, code in nllb_codes(vocabulary.tags).items()}
    symbols = (s._replace(text=codes.get(i, s.text)) for i, s in enumerate(vocabulary.symbols))
    named = replace(vocabulary, symbols=tuple(symbols))
    content = with_vocabulary(subword_file(model).read_bytes(), named)
    tokenizer = _wrapped(
        Tokenizer.from_buffer(content), named, extra_special_tokens=list(codes.values())
    )
    tokenizer.save_pretrained(folder)
    settings = json.loads((path := folder / "tokenizer_config.json").read_bytes())
    settings |= {"tokenizer_class": "NllbTokenizer", "src_lang": codes[vocabulary.tags[source]]}
    write_bytes(path, json.dumps(settings, indent=1).encode())
    return named


def check_line_tokenizer(folder: Path, encoder: LineEncoder, lines: Sequence[str]) -> None:
    """Check that the exported tokenizer, once loaded, has our special ids and cuts lines as we do.

    Lines that hold the name of a special token are skipped.
    """
    tokenizer, vocabulary = transformers.AutoTokenizer.from_pretrained(folder), encoder.vocabulary
    failure = "The export fails its check, and was not written: its tokenizer"
    names = {i: vocabulary.texts[i] for i in (*vocabulary.roles, *vocabulary.tags.values())}
    for number, name in names.items():
        if tokenizer.convert_tokens_to_ids(name) != number:
            raise CematError(f"{failure} has another id for {name}. {_REMEDY}")
    plain = [line for line in (*lines, *_AWKWARD) if not any(n in line for n in names.values())]
    for line, wanted in zip(plain, encoder.ids(pa.array(plain)).tolist(), strict=True):
        ids = tokenizer.encode(line, add_special_tokens=False)
        if [i if vocabulary.is_piece[i] else vocabulary.roles.unk for i in ids] != wanted:
            raise CematError(f"{failure} cuts {line!r} differently. {_REMEDY}")
