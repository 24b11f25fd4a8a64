"""Fine-tune a pre-trained T5 on cemat's shards, with its own tokenizer and Hugging Face's Trainer.

    pip install 'cemat[huggingface]' accelerate
    python examples/huggingface_seq2seq.py out/shards en-de

Each time that a row is read, some of its source words are replaced by translations, as in mRASP.
The shards may have any vocabulary. The valid split is scored before training and after it.
"""

import argparse
import tempfile
from itertools import count, islice

import sacrebleu
import torch
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Trainer,
    TrainingArguments,
)

import cemat

parser = argparse.ArgumentParser(description="Fine-tune a pre-trained T5 on cemat's shards.")
parser.add_argument("shards", help="a path or URL")
parser.add_argument("pair", help="a direction, as in en-de")
parser.add_argument(
    "--model", default="google/flan-t5-small", help="a name on the hub, or a folder"
)
parser.add_argument("--prompt", default="translate English to German: ")
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--switch", type=float, default=0.1, help="the share of words to replace")
parser.add_argument("--rows", type=int, default=100_000, help="the most rows to train on")
parser.add_argument("--valid-rows", type=int, default=200, help="the most rows to score")
parser.add_argument("--out", help="a folder for the fine-tuned model")
arguments = parser.parse_args()

shards = cemat.Shards(arguments.shards)
rows = shards.rows("train", arguments.pair)
train = list(rows[:: -(-len(rows) // arguments.rows)])  # Evenly from all corpora
valid = list(islice(shards.rows("valid", arguments.pair), arguments.valid_rows))
tokenizer = AutoTokenizer.from_pretrained(arguments.model)
model = AutoModelForSeq2SeqLM.from_pretrained(arguments.model)


class CodeSwitched(torch.utils.data.Dataset):
    """The training rows as the tokenizer's ids, with a fresh draw of replacements at each read."""

    seeds = count()

    def __len__(self) -> int:
        return len(train)

    def __getitem__(self, number: int) -> dict[str, list[int]]:
        source = shards.code_switch(train[number], arguments.switch, next(self.seeds))
        target = train[number].target.text
        return dict(tokenizer(arguments.prompt + source, text_target=target, truncation=True))


def score(when: str) -> None:
    """Translate the valid rows greedily, and print their scores."""
    sources, found = [arguments.prompt + row.source.text for row in valid], []
    model.eval()
    for start in range(0, len(sources), 50):
        batch = tokenizer(sources[start : start + 50], padding=True, return_tensors="pt")
        ids = model.generate(**batch.to(model.device), max_new_tokens=2 * batch.input_ids.shape[1])
        found += tokenizer.batch_decode(ids, skip_special_tokens=True)
    references = [[row.target.text for row in valid]]
    bleu, chrf = sacrebleu.corpus_bleu(found, references), sacrebleu.corpus_chrf(found, references)
    print(f"{when}: BLEU {bleu.score:.1f}, chrF {chrf.score:.1f}. {found[0]}")


score("Before")
with tempfile.TemporaryDirectory() as scratch:
    settings = TrainingArguments(
        scratch,
        max_steps=arguments.steps,
        per_device_train_batch_size=16,
        learning_rate=5e-4,
        logging_steps=max(1, arguments.steps // 5),
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    collator = DataCollatorForSeq2Seq(tokenizer, model)
    Trainer(model, settings, collator, CodeSwitched()).train()
score("After")
if arguments.out:
    model.save_pretrained(arguments.out)
    tokenizer.save_pretrained(arguments.out)
