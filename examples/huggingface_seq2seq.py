"""Train a small Hugging Face BART from cemat's shards, and translate with it.

    pip install transformers
    python examples/huggingface_seq2seq.py cemat-demo/shards en-de

Nothing is downloaded: the model starts from random weights, with the shards' own vocabulary.
"""

import argparse
from itertools import islice

import torch
from transformers import BartConfig, BartForConditionalGeneration, get_linear_schedule_with_warmup

import cemat

parser = argparse.ArgumentParser(description="Train a small BART from cemat's shards.")
parser.add_argument("shards", help="a path or URL")
parser.add_argument("pair", help="a direction, as in en-de")
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--switch", action="store_true", help="code-switch the source, as in mRASP")
arguments = parser.parse_args()
if "-" not in arguments.pair:
    parser.error("give two languages, as in en-de")

shards = cemat.Shards(arguments.shards)
pad, end = shards.special_ids["<pad>"], shards.special_ids["</s>"]
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.manual_seed(1)
sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 256}
config = BartConfig(
    vocab_size=len(shards.symbols),
    d_model=96,
    init_std=0.05,
    pad_token_id=pad,
    eos_token_id=end,
    **{f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()},
)
model = BartForConditionalGeneration(config).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
schedule = get_linear_schedule_with_warmup(optimizer, arguments.steps // 10, arguments.steps)

# With no source masking, the noise leaves just the code-switched words.
noise = cemat.Noise(shards, device, source={"low": 0, "high": 0})
batches = cemat.Batches(shards, "train", [arguments.pair], batch_tokens=600)
for step, batch in enumerate(islice(batches, arguments.steps), 1):
    source = noise(batch).source if arguments.switch else batch.source.to(device)
    target = batch.target.to(device)
    loss = model(
        input_ids=source,
        attention_mask=source != pad,
        decoder_input_ids=target[:, :-1],
        labels=target[:, 1:].masked_fill(target[:, 1:] == pad, -100),
    ).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
    if step in (1, arguments.steps) or step % 100 == 0:
        print(f"step {step}  loss {loss.item():.2f}")

model.eval()
is_held_out = "-".join(sorted(arguments.pair.split("-"))) in shards.pairs("valid")
for row in shards.rows("valid" if is_held_out else "train", arguments.pair)[:3]:
    tags = [shards.special_ids[f"[{side.language}]"] for side in (row.source, row.target)]
    source = torch.tensor([[tags[0], *row.source.ids, end]], device=device)
    (ids,) = model.generate(source, decoder_start_token_id=tags[1], max_new_tokens=100).tolist()
    print("\nsource     ", *row.source.words)
    print("translation", *shards.words(ids))
    print("reference  ", *row.target.words)
