"""On a GPU, each form of parallel training ends with the weights that one process gets on the host."""

import torch
import torch.distributed as dist
from gpus import GPU, KIND, gpu, on_gpu_ranks
from test_training import LAYERS, STEPS, data, descend, new_model, own_data, train, trained_alone
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel


def assert_same_weights(model, expected):
    weights = [each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()]
    on_host = [each.detach().cpu() for each in weights]
    torch.testing.assert_close(on_host, list(expected.parameters()), rtol=0, atol=1e-12)


def with_ddp(hook):
    model = new_model().to(GPU)
    with torch.no_grad():
        model[0][0].weight += dist.get_rank()  # DDP must replace it with rank 0's
    model = DistributedDataParallel(model, bucket_cap_mb=1)
    if hook:
        model.register_comm_hook(None, hook)
    return train(model, source=lambda step: gpu(own_data(step)))


def with_fsdp(mesh):
    model = new_model().to(GPU)
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return train(model, source=lambda step: gpu(own_data(step)))


def with_tensor_parallelism(mesh):
    plan = {"0.0": ColwiseParallel(), "1.0": RowwiseParallel()}
    return train(parallelize_module(new_model().to(GPU), mesh, plan), source=lambda step: gpu(data(step)))


def with_a_pipeline(rank):
    layer = new_model()[rank].to(GPU)
    stage = PipelineStage(layer, rank, LAYERS, torch.device(GPU))
    schedule = Schedule1F1B(stage, n_microbatches=LAYERS, loss_fn=mse_loss)
    for inputs, targets in map(gpu, map(data, range(STEPS))):
        schedule.step(*([inputs] if stage.is_first else []), target=targets if stage.is_last else None)
        descend(layer)
    return layer


@on_gpu_ranks(LAYERS)
def test_ddp_fsdp_and_tensor_and_pipeline_parallelism(rank):
    expected = trained_alone()
    for hook in None, allreduce_hook:
        assert_same_weights(with_ddp(hook), expected)
    mesh = init_device_mesh(KIND, (LAYERS,))
    assert_same_weights(with_fsdp(mesh), expected)
    assert_same_weights(with_tensor_parallelism(mesh), expected)
    assert_same_weights(with_a_pipeline(rank), expected[rank])
