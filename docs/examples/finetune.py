"""Fine-tunes a causal language model on a text file, with DistributedDataParallel on CPUs.

torchrun --standalone --nproc-per-node 2 finetune.py
"""

import argparse
import os
import sys
import time
from pathlib import Path
from statistics import median

import torch
import torch.distributed as dist
import transformers
from torch.nn.parallel import DistributedDataParallel

DEFAULT_TEXT = Path(__file__).resolve().parents[1] / "architecture.md"
WARM_UP_STEPS = (
    2  # the optimizer allocates its state in the first, and DDP rebuilds its buckets in the second
)


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--backend", default="xylem", help="gloo, to compare (default: %(default)s)")
    add("--model", default="distilbert/distilgpt2", help="a folder or a hub's name (default: %(default)s)")
    add("--text", type=Path, default=DEFAULT_TEXT, help="in UTF-8 (default: a page of xylem's manual)")
    add("--steps", type=positive, default=20, help="default: %(default)s")
    add("--batch", type=positive, default=2, help="passages for each rank and step (default: %(default)s)")
    add("--length", type=positive, default=64, help="tokens in a passage (default: %(default)s)")
    add("--learning-rate", type=float, default=1e-4, help="default: %(default)s")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--save", type=Path, metavar="FOLDER", help="where to write the tuned model")
    options = parser.parse_args()
    if options.length < 2:
        parser.error("--length must be at least 2: a token to read and one to predict")
    if "RANK" not in os.environ:
        parser.error(f"start it with torchrun: torchrun --standalone --nproc-per-node 2 {sys.argv[0]}")
    return options


def read_text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {path}: {error}; give --text a UTF-8 text file")


def load(name: str) -> tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerBase]:
    name = os.path.expanduser(name)
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        return model, transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {name}: {error}\ngive --model a hub's name, or a folder from save_pretrained")


def cut_into_passages(tokens: list[int], length: int, model: transformers.PreTrainedModel) -> torch.Tensor:
    context = getattr(model.config, "max_position_embeddings", length)
    if length > context:
        sys.exit(f"the model reads at most {context} tokens; lower --length")
    if len(tokens) < length:
        sys.exit(f"the text has {len(tokens)} tokens, and a passage {length}; give more, or lower --length")
    return torch.tensor(tokens).unfold(0, length, length)


def train(model: torch.nn.Module, passages: torch.Tensor, options: argparse.Namespace) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(options.seed + rank)  # each rank draws its own passages and dropout
    parallel = DistributedDataParallel(model.train(), gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(parallel.parameters(), lr=options.learning_rate, fused=True)
    seconds = []

    for step in range(1, options.steps + 1):
        batch = passages[torch.randint(len(passages), (options.batch,))]
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = parallel(input_ids=batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total)
        seconds.append(time.perf_counter() - start)
        if rank == 0:
            print(f"step {step:3}  loss {total.item() / ranks:.5f}  {seconds[-1] * 1e3:7.1f} ms", flush=True)

    if rank == 0:
        typical = median(seconds[WARM_UP_STEPS:] or seconds)
        print(f"median step: {typical * 1e3:.1f} ms on {options.backend}")


def main() -> None:
    options = parse_arguments()
    text = read_text(options.text)
    torch.manual_seed(options.seed)  # for any weights that the checkpoint lacks
    model, tokenizer = load(options.model)
    passages = cut_into_passages(tokenizer.encode(text, verbose=False), options.length, model)

    dist.init_process_group(options.backend)
    train(model, passages, options)
    if options.save and dist.get_rank() == 0:
        model.save_pretrained(options.save.expanduser())
        tokenizer.save_pretrained(options.save.expanduser())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
