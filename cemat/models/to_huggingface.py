"""Converting our Transformer to Hugging Face's mBART or M2M-100, with its tokenizer."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from torch import Tensor

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.common.ragged import Ragged
from cemat.models.huggingface_readme import line_readme, nllb_readme, readme
from cemat.models.inventory import HubInventory, load_inventory
from cemat.models.line_tokenizer import (
    check_line_tokenizer,
    make_line_tokenizer,
    save_nllb_tokenizer,
)
from cemat.models.names import TABLES, body_to_fairseq
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.pairs import Direction
from cemat.schemas.text_setup import CODES_FILE
from cemat.schemas.vocabulary import EOS, PAD, UNK, Vocabulary
from cemat.text.bpe.codes import END, Codes
from cemat.text.encoder import SubwordEncoder
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.bpe import bpe_codes
from cemat.text.tokenizers.registry import load_tokenizers
from cemat.text.words import Words
from cemat.trainer.data.batch import frame
from cemat.trainer.decoding.search import Hypothesis, Search
from cemat.trainer.model import ModelConfig, Transformer
from cemat.translation.torch_runtime import TorchRuntime

_POSITION_OFFSET, _NEVER = 2, -1e9
_MAX_LENGTH = 256


def token_names(vocabulary: Vocabulary, codes: Codes) -> dict[str, int]:
    """Return the vocabulary for `tokenizers`: our ids, by that library's names for them.

    It needs an id for every symbol of the merges, so those that we lack follow ours.
    """
    symbols = vocabulary.symbols
    names = [s.text + END * (s.ends_word and s.kind == "piece") for s in symbols]
    # Of two ids with one name, it stays with a special, or else with the one that text is given.
    order = sorted(range(len(names)), key=lambda i: (symbols[i].kind == "piece", -i))
    ids: dict[str, int] = {}
    for number in order:
        ids[f"{names[number]} {number}" if names[number] in ids else names[number]] = number
    for symbol in (symbol for a, b in codes.merges for symbol in (a, b, a + b)):
        ids.setdefault(symbol, len(ids))
    return ids


def make_tokenizer(vocabulary: Vocabulary, codes: Codes, source: str | None) -> Any:
    """Make a Hugging Face tokenizer that cuts space-separated words into our subwords.

    With a `source`, it puts that language's tag in front.
    """
    ids, merges = token_names(vocabulary, codes), list(dict.fromkeys(codes.merges))
    core = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", end_of_word_suffix=END))
    core.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    core.decoder = decoders.BPEDecoder(END)
    tag = [(f"[{source}]", vocabulary.tags[source])] if source else []
    template = [*(name for name, _ in tag), "$A", "</s>"]
    core.post_processor = processors.TemplateProcessing(
        template, special_tokens=[*tag, ("</s>", EOS)]
    )
    core.add_special_tokens([f"[{code}]" for code in vocabulary.tags])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        mask_token="<mask>",
        model_max_length=MAX_POSITIONS,
        model_input_names=["input_ids", "attention_mask"],
    )


def state_dict(model: Transformer, vocabulary: Vocabulary, size: int) -> dict[str, Tensor]:
    """Convert a model's weights to transformers' names, for `size` ids in `vocabulary`'s order.

    An id past ours is embedded as `<unk>`, as we read that piece, and is never generated.
    """
    rows = F.pad(torch.from_numpy(vocabulary.model_ids), (0, size - len(vocabulary)), value=UNK)
    source, target, head = (model.table(r)[rows] for r in ("source", "target", "decoder_head"))
    weights = body_to_fairseq(model.state_dict(), model.config)
    weights |= {TABLES["source"]: source, TABLES["target"]: target, "shared.weight": source}
    weights = {f"model.{name}": weight for name, weight in weights.items()}
    if model.config.architecture == "m2m_100":
        return weights | {"lm_head.weight": head}
    positions = F.pad(model.positions, (0, 0, _POSITION_OFFSET, 0))
    weights |= {
        f"model.{side}.embed_positions.weight": positions for side in ("encoder", "decoder")
    }
    bias = torch.zeros(1, size).masked_fill(
        torch.arange(size) >= len(model.table("source")), _NEVER
    )
    return weights | {"lm_head.weight": head, "final_logits_bias": bias}


def start_of(shape: ModelConfig, vocabulary: Vocabulary, target: str) -> dict[str, int]:
    """Return the arguments that make `generate` translate into `target`."""
    tag = vocabulary.tags[target]
    if shape.starts_with_eos:
        return {"decoder_start_token_id": vocabulary.roles.eos, "forced_bos_token_id": tag}
    return {"decoder_start_token_id": tag}


def make_model(model: Transformer, vocabulary: Vocabulary, size: int, target: str) -> Any:
    """Build transformers' model with our weights, which by default translates into `target`."""
    shape, roles = model.config, vocabulary.roles
    ids = {"bos_token_id": roles.bos, "pad_token_id": roles.pad, "eos_token_id": roles.eos}
    start = start_of(shape, vocabulary, target)
    config = transformers.AutoConfig.for_model(
        "m2m_100" if shape.architecture == "m2m_100" else "mbart",
        decoder_start_token_id=start["decoder_start_token_id"],
        encoder_layerdrop=0.0,
        decoder_layerdrop=0.0,
        vocab_size=size,
        d_model=shape.width,
        encoder_layers=shape.encoder_layers,
        decoder_layers=shape.decoder_layers,
        encoder_attention_heads=shape.heads,
        decoder_attention_heads=shape.heads,
        encoder_ffn_dim=shape.feed_forward,
        decoder_ffn_dim=shape.feed_forward,
        max_position_embeddings=MAX_POSITIONS,
        activation_function="relu",
        scale_embedding=True,
        tie_word_embeddings=shape.tied,
        dropout=shape.dropout,
        attention_dropout=shape.attention_dropout,
        **ids,
    )
    theirs = transformers.AutoModelForSeq2SeqLM.from_config(config)
    theirs.load_state_dict(state_dict(model, vocabulary, size))
    # A tag can be forced if it is a bad word, but not if it is suppressed.
    tags = set(vocabulary.tags.values()) if shape.starts_with_eos else set()
    theirs.generation_config = transformers.GenerationConfig(
        num_beams=5,
        max_length=_MAX_LENGTH + shape.starts_with_eos,
        min_length=2 + shape.starts_with_eos,
        forced_eos_token_id=roles.eos,
        suppress_tokens=[i for i in vocabulary.suppressed_ids if i not in tags],
        bad_words_ids=[[tag] for tag in sorted(tags)] or None,
        **ids,
        **start,
    )
    return theirs


class HuggingFaceDecoder:
    """An export as `transformers` loads it, wrapped as a `Decoder` so that it can be checked.

    The export has the ids of `vocabulary`. These methods take and give ids in a model's order.
    """

    def __init__(self, folder: Path, vocabulary: Vocabulary, shape: ModelConfig) -> None:
        self._shape, self._starts = shape, int(shape.starts_with_eos)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        self._vocabulary, self._tags = vocabulary, vocabulary.in_model_order().tags

    def _inputs(self, sources: Ragged, language: str) -> dict[str, Tensor]:
        ids = torch.from_numpy(frame(sources, self._tags[language]))
        stored = torch.from_numpy(self._vocabulary.stored_ids).long()
        return {"input_ids": stored[ids], "attention_mask": ids != PAD}

    def translate(
        self, sources: Ragged, direction: Direction, search: Search
    ) -> list[list[Hypothesis]]:
        """Translate by beam search alone, and return one unscored hypothesis for each row."""
        said = self.model.generate(
            **self._inputs(sources, direction[0]),
            **start_of(self._shape, self._vocabulary, direction[1]),
            num_beams=search.beam,
            max_length=int(search.longest(sources.lengths).max()) + 2 + self._starts,
        )
        rows = self._vocabulary.model_ids.take(said[:, self._starts :].numpy()).tolist()
        return [[Hypothesis(row[1 : row.index(EOS)], 0.0)] for row in rows]

    @torch.no_grad()
    def log_probabilities(
        self, sources: Ragged, targets: Ragged, direction: Direction
    ) -> list[list[float]]:
        found = []
        for row in range(len(sources)):
            source, target = (
                Ragged.from_lists(side.tolist()[row : row + 1]) for side in (sources, targets)
            )
            ids = self._inputs(target, direction[1])["input_ids"]
            read = F.pad(ids[:, :-1], (self._starts, 0), value=self._vocabulary.roles.eos)
            out = self.model(**self._inputs(source, direction[0]), decoder_input_ids=read)
            log_p = out.logits[0, self._starts :].log_softmax(1)
            found.append(log_p.gather(1, ids[0, 1:, None])[:, 0].tolist())
        return found


def check_tokenizer(folder: Path, encoder: SubwordEncoder, sources: Ragged) -> None:
    """Check that the exported tokenizer, once loaded, cuts the words of `sources` as we do.

    Words that hold the name of a special token are skipped.
    """
    tokenizer, vocabulary = transformers.AutoTokenizer.from_pretrained(folder), encoder.vocabulary
    words = {word for row in sources.tolist() for word in vocabulary.words(row)}
    plain = sorted(w for w in words if not any(s in w for s in tokenizer.added_tokens_encoder))
    ours = encoder(Words.from_lists([[word] for word in plain])).ids.tolist()
    for word, wanted in zip(plain, ours, strict=True):
        ids = tokenizer.encode(word, add_special_tokens=False)
        if [i if i < len(vocabulary) else UNK for i in ids] != wanted:
            raise CematError(
                f"The export fails its check, and was not written: its tokenizer cuts {word!r} "
                "differently. Export with --format ctranslate2."
            )


def _write_word_tokenizer(
    ours: TorchRuntime, source: str | None, probes: Ragged, folder: Path
) -> int:
    """Write and check the tokenizer of a BPE model, with its README. Return its number of ids."""
    vocabulary, codes = ours.codec.vocabulary, bpe_codes(ours.path, "be exported to Hugging Face")
    if not codes.glued:
        raise CematError(
            f"{ours.path / CODES_FILE} has subword-nmt's version 0.1, which `tokenizers` cannot "
            "apply. Export with --format ctranslate2."
        )
    tokenizer = make_tokenizer(vocabulary, codes, source)
    tokenizer.save_pretrained(folder)
    settings, sources = load_tokenizers(ours.path), (d.split("-")[0] for d in ours.directions)
    for model in (Path(name) for code in sources if (name := settings[code].model)):
        write_bytes(folder / model.name, model.read_bytes())
    write_bytes(folder / "README.md", readme(ours.card, settings, not source).encode())
    check_tokenizer(folder, SubwordEncoder.load(ours.path), probes)
    return len(tokenizer)


def _is_nllb(ours: TorchRuntime) -> bool:
    """Say whether a model has NLLB's network and its kind of tokenizer."""
    inventory = load_inventory(ours.path)
    return (
        ours.card.model.starts_with_eos and isinstance(inventory, HubInventory) and inventory.learns
    )


@torch.no_grad()
def write_huggingface(
    ours: TorchRuntime, probes: Ragged, lines: list[str], folder: Path
) -> HuggingFaceDecoder:
    """Write a Hugging Face export into `folder`, and return it loaded.

    Its tokenizer is checked on the text of `probes` and, for a line model, on the raw `lines`.
    """
    transformers.logging.disable_progress_bar()
    sources, targets = zip(*(name.split("-") for name in ours.directions), strict=True)
    only_source = sources[0] if len(set(sources)) == 1 else None
    size = len(vocabulary := Vocabulary.load(ours.path))
    if vocabulary.cuts_lines:
        encoder = LineEncoder.load(ours.path)
        if _is_nllb(ours):
            encoder.vocabulary = save_nllb_tokenizer(ours.path, vocabulary, sources[0], folder)
            page = nllb_readme(ours.card)
        else:
            make_line_tokenizer(ours.path, vocabulary, only_source).save_pretrained(folder)
            page = line_readme(ours.card, not only_source)
        write_bytes(folder / "README.md", page.encode())
        texts = [ours.codec.decode(row, sources[0]) for row in probes.tolist()]
        check_line_tokenizer(folder, encoder, lines or texts)
    else:
        size = _write_word_tokenizer(ours, only_source, probes, folder)
    make_model(ours.model, vocabulary, size, targets[0]).save_pretrained(folder)
    return HuggingFaceDecoder(folder, vocabulary, ours.card.model)
