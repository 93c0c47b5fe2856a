"""Tensors that differ by rank and index, in every dtype and in awkward layouts."""

import torch

Tensors = torch.Tensor | list

GUARD = -77

INTEGERS = [
    torch.int8,
    torch.uint8,
    torch.int16,
    torch.uint16,
    torch.int32,
    torch.uint32,
    torch.int64,
    torch.uint64,
]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]

# Each cuts a 4 x 6 view out of a 12 x 12 matrix.
LAYOUTS = [
    lambda matrix: matrix.view(-1)[5:29].view(4, 6),
    lambda matrix: matrix[:4, 3:9],
    lambda matrix: matrix[2:8, 1:5].t(),
    lambda matrix: matrix[::3, 1::2],
    lambda matrix: matrix.view(24, 6)[:, 2].view(4, 6),
    lambda matrix: matrix.view(-1)[:24].view(6, 4).t(),
]


def sample(rank: int, *shape: int, salt: int = 0) -> torch.Tensor:
    """Whole numbers, so that sums are exact."""
    generator = torch.Generator().manual_seed(1000 * salt + rank)
    return torch.randint(1, 1000, shape, generator=generator).float()


def total(ranks: int, *shape: int, salt: int = 0) -> torch.Tensor:
    return sum(sample(rank, *shape, salt=salt) for rank in range(ranks))


def same(actual: Tensors, expected: Tensors) -> None:
    """torch.testing would spend seconds on imports in every rank."""
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            same(*pair)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert ((actual == expected) | ((actual != actual) & (expected != expected))).all(), (
        f"{actual}\n{expected}"
    )


class Guarded:
    """Makes 4 x 6 views in changing layouts, and checks the gaps round them."""

    def __init__(self, first_layout: int, device: str = "cpu") -> None:
        self.next_layout = first_layout
        self.device = device
        self.made = []

    def view(self, values: torch.Tensor | None = None) -> torch.Tensor:
        layout = LAYOUTS[self.next_layout % len(LAYOUTS)]
        self.next_layout += 1
        matrix = torch.full((12, 12), float(GUARD), device=self.device)
        self.made.append((matrix, layout))
        return layout(matrix) if values is None else layout(matrix).copy_(values)

    def check_gaps(self) -> None:
        for matrix, layout in self.made:
            layout(matrix).fill_(GUARD)
            assert (matrix == GUARD).all()
