"""Trains with DDP through the loss of ranks, and takes their replacements in. No survivor is restarted.

Kill any of the pids that it prints. This process stands for the cluster's scheduler: it keeps the store,
starts a worker for each that dies, and publishes every new list of workers as a generation.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import sys
import time
from datetime import timedelta
from multiprocessing.process import BaseProcess

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.distributed_c10d import _get_reconfigure_handle, _reconfigure
from torch.nn.parallel import DistributedDataParallel

HOST = "127.0.0.1"
TIMEOUT = timedelta(seconds=30)
FEATURES, BATCH = 32, 60


class Trainer:
    def __init__(self) -> None:
        self.model = nn.Sequential(nn.Linear(FEATURES, 256), nn.ReLU(), nn.Linear(256, 1))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)
        self.step = 0

    def take_step(self, ddp: nn.Module) -> None:
        """The batch is dealt out by the present rank and size, so the survivors take over a lost share."""
        batch = torch.randn(BATCH, FEATURES, generator=torch.Generator().manual_seed(self.step))
        share = batch[dist.get_rank() :: dist.get_world_size()]
        self.optimizer.zero_grad()
        nn.functional.mse_loss(ddp(share), share[:, :1].sin()).backward()
        self.optimizer.step()
        self.step += 1

    def report(self) -> None:
        weights = sum(float(weight.detach().sum()) for weight in self.model.parameters())
        place = f"pid {os.getpid()} is rank {dist.get_rank()} of {dist.get_world_size()}"
        os.write(1, f"{place}, and has finished step {self.step}; weights {weights}\n".encode())


def train_until_next_generation(trainer: Trainer, store: dist.Store, generation: int, steps: int) -> None:
    # Newcomers come last, so rank 0 has the state. DDP hands out its weights, and this the rest.
    ddp = DistributedDataParallel(trainer.model)
    state = [trainer.step, trainer.optimizer.state_dict()]
    dist.broadcast_object_list(state, src=0)
    first_step, optimizer_state = state
    assert isinstance(first_step, int) and isinstance(optimizer_state, dict)
    trainer.step = first_step
    trainer.optimizer.load_state_dict(optimizer_state)

    is_outdated = torch.tensor(False)
    while trainer.step < steps and not is_outdated:
        trainer.take_step(ddp)
        if trainer.step in (first_step + 1, steps):
            trainer.report()
        # All must move on after the same step, so one rank looks.
        is_outdated.fill_(dist.get_rank() == 0 and store.check([f"generation {generation + 1}"]))
        dist.broadcast(is_outdated, src=0)


def work(port: int, steps: int) -> None:
    torch.set_num_threads(1)
    store, trainer = dist.TCPStore(HOST, port), Trainer()
    dist.init_process_group(
        "xylem", store=store, rank=0, world_size=1, timeout=TIMEOUT, enable_reconfigure=True
    )
    handle = _get_reconfigure_handle()
    store.set(f"handle {os.getpid()}", handle)
    for generation in itertools.count():
        handles = json.loads(store.get(f"generation {generation}"))
        if handle not in handles:
            continue
        try:
            _reconfigure(generation, handles).wait()
            train_until_next_generation(trainer, store, generation, steps)
        except RuntimeError as error:
            print(error, file=sys.stderr)
        if trainer.step >= steps:
            break
    dist.destroy_process_group()


def supervise(ranks: int, steps: int, spares: int) -> None:
    store = dist.TCPStore(HOST, 0, is_master=True, wait_for_workers=False)
    starting: list[BaseProcess] = []
    members: dict[BaseProcess, str] = {}
    published: list[str] = []
    generations, starts = itertools.count(), ranks + spares
    while not any(worker.exitcode == 0 for worker in members):
        starting = [worker for worker in starting if not worker.exitcode]
        members = {worker: handle for worker, handle in members.items() if not worker.exitcode}
        while len(starting) + len(members) < ranks and starts:
            starts -= 1
            starting.append(
                multiprocessing.get_context("spawn").Process(target=work, args=(store.port, steps))
            )
            starting[-1].start()
        for worker in [worker for worker in starting if store.check([f"handle {worker.pid}"])]:
            starting.remove(worker)
            members[worker] = store.get(f"handle {worker.pid}").decode()
        if not members and (published or not starting):
            for worker in starting:
                worker.kill()
            sys.exit("every worker has died")
        if list(members.values()) != published and (published or not starting):
            published = list(members.values())
            store.set(f"generation {next(generations)}", json.dumps(published))
        time.sleep(0.01)
    for worker in [*starting, *members]:
        worker.join(0 if worker in starting else TIMEOUT.total_seconds())
        worker.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=20_000, help="default: %(default)s")
    parser.add_argument("--spares", type=int, default=10, help="the most replacements; default: %(default)s")
    supervise(**vars(parser.parse_args()))
