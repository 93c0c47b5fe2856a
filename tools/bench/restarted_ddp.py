"""The elastic example's training as torchrun would have it: on Gloo, and restarted from a checkpoint."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "docs/examples"))
from elastic_ddp import Trainer  # type: ignore[import-not-found]

STEPS_BETWEEN_CHECKPOINTS = 100


def main(checkpoint: Path, steps: int) -> None:
    # Gloo hangs on the addresses that its earlier life has left in torchrun's store.
    store, rank, size = next(dist.rendezvous("env://"))
    fresh = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    dist.init_process_group("gloo", store=fresh, rank=rank, world_size=size)
    trainer = Trainer()
    if checkpoint.exists():
        trainer.step, weights, optimizer_state = torch.load(checkpoint)
        trainer.model.load_state_dict(weights)
        trainer.optimizer.load_state_dict(optimizer_state)
    ddp = DistributedDataParallel(trainer.model)
    trainer.take_step(ddp)
    trainer.report()
    while trainer.step < steps:
        trainer.take_step(ddp)
        if dist.get_rank() == 0 and trainer.step % STEPS_BETWEEN_CHECKPOINTS == 0:
            draft = checkpoint.with_suffix(".draft")
            torch.save((trainer.step, trainer.model.state_dict(), trainer.optimizer.state_dict()), draft)
            draft.replace(checkpoint)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
