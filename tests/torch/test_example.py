"""docs/examples/finetune.py, on a tiny random model. Its ranks are forked, to import transformers once."""

import contextlib
import functools
import io
import os
import re
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from ranks import announce, await_event, on_ranks, store
from transformers import AutoModelForCausalLM, ByT5Tokenizer, GPT2Config, GPT2LMHeadModel

EXAMPLE = Path(__file__).parents[2] / "docs/examples/finetune.py"
STEPS = 20
CONTEXT = 64


def save_tiny_model(folder):
    tokenizer = ByT5Tokenizer()  # a token for each byte, so it needs no vocabulary file
    special = {"bos_token_id": tokenizer.eos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = GPT2Config(
        vocab_size=len(tokenizer), n_positions=CONTEXT, n_embd=32, n_layer=2, n_head=2, **special
    )
    torch.manual_seed(0)
    GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def run_example(rank, size, *arguments):
    """Gives what it prints. The test's store takes the place of torchrun's."""
    os.environ.update(RANK=str(rank), GLOO_SOCKET_IFNAME="lo", HF_HUB_OFFLINE="1")
    sys.argv = [str(argument) for argument in (EXAMPLE, *arguments)]
    shared = dist.PrefixStore(" ".join(sys.argv), store())
    initialise = functools.partial(dist.init_process_group, store=shared, rank=rank, world_size=size)
    with (
        patch.object(dist, "init_process_group", initialise),
        contextlib.redirect_stdout(io.StringIO()) as out,
    ):
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    return out.getvalue()


def losses_in(output):
    return [float(loss) for loss in re.findall(r"^step +\d+ +loss (\S+)", output, re.MULTILINE)]


@on_ranks(2, initialise=False)
def test_the_loss_falls_as_it_does_on_gloo(rank, tmp_path):
    model, tuned = tmp_path / "tiny model", tmp_path / "tuned"
    if rank == 0:
        save_tiny_model(model)
        announce("saved")
    await_event("saved")
    options = "--model", model, "--steps", STEPS, "--learning-rate", 0.01
    on_xylem = run_example(rank, 2, *options, "--save", tuned)
    on_gloo = run_example(rank, 2, *options, "--backend", "gloo")
    if rank != 0:
        assert on_xylem == ""
        return
    losses = losses_in(on_xylem)
    assert len(losses) == STEPS
    assert losses[-1] < losses[0] - 1
    assert losses == pytest.approx(losses_in(on_gloo), abs=1e-4)
    assert re.search(r"median step: [\d.]+ ms on xylem", on_xylem)
    before, after = (AutoModelForCausalLM.from_pretrained(folder) for folder in (model, tuned))
    assert not torch.equal(before.lm_head.weight, after.lm_head.weight)


@on_ranks(1, initialise=False)
def test_bad_input_is_named_with_its_remedy(rank, tmp_path):
    model = tmp_path / "model"
    save_tiny_model(model)
    (tmp_path / "short").write_text("\ufeffabc", encoding="utf-8")
    (tmp_path / "latin").write_text("café au lait", encoding="latin-1")
    for arguments, message in (
        (["--text", tmp_path / "missing"], "cannot read .*missing.* give --text"),
        (["--text", tmp_path / "latin"], "cannot read .*latin.* UTF-8"),
        (["--text", tmp_path / "short"], "the text has 4 tokens.* lower --length"),  # the fourth ends it
        (["--length", CONTEXT + 1], f"at most {CONTEXT} tokens"),
        (["--model", tmp_path], "(?s)cannot load .*give --model"),
    ):
        with pytest.raises(SystemExit, match=message):
            run_example(rank, 1, "--model", model, *arguments)
