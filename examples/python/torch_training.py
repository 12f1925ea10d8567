"""Trains a small network on several ranks, which sum their gradients in bfloat16.

    mpirun -n 2 python3 torch_training.py

The tensors go straight to mpi4py, from the GPU if there is one.
"""

import torch
from mpi4py import MPI

FEATURES, HIDDEN, BATCH, STEPS = 64, 1024, 256, 100

# mpi4py's wheel was built with no name for it. That runs on MPICH's face, where this is its handle.
BFLOAT16 = MPI.BFLOAT16_T or MPI.Datatype.f2py(0x4C00024C)

world = MPI.COMM_WORLD
device = torch.device("cpu")
if torch.cuda.is_available():
    local_rank = world.Split_type(MPI.COMM_TYPE_SHARED).rank
    device = torch.device("cuda", local_rank % torch.cuda.device_count())


def average_gradients(parameters: list[torch.nn.Parameter]) -> None:
    flat = torch.cat([each.grad.flatten() for each in parameters]).bfloat16()
    world.Allreduce(MPI.IN_PLACE, [flat, BFLOAT16])
    for each, summed in zip(parameters, flat.split([each.numel() for each in parameters])):
        each.grad.copy_(summed.view_as(each)).div_(world.size)


def main() -> None:
    torch.manual_seed(world.rank)
    teacher = torch.linspace(-1, 1, FEATURES, device=device)
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, 1)
    ).to(device)
    parameters = list(model.parameters())
    for each in parameters:
        world.Bcast(each.data)

    optimizer = torch.optim.SGD(parameters, lr=0.01)
    losses = []
    for _ in range(STEPS):
        inputs = torch.randn(BATCH, FEATURES, device=device)
        loss = (model(inputs).squeeze() - inputs @ teacher).square().mean()
        optimizer.zero_grad()
        loss.backward()
        average_gradients(parameters)
        optimizer.step()
        losses.append(loss.item())

    # Every rank got the same bits from each sum, so the models are still identical.
    weights = torch.nn.utils.parameters_to_vector(parameters).detach()
    weights_of_first = weights.clone()
    world.Bcast(weights_of_first)
    assert torch.equal(weights, weights_of_first)
    assert losses[-1] < losses[0] / 10
    if world.rank == 0:
        print(f"On {world.size} ranks ({device.type}), the loss fell", end=" ")
        print(f"from {losses[0]:.2f} to {losses[-1]:.2f}.")


main()
