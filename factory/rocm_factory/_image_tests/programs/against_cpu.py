"""Usage: against_cpu.py OPERATION GFX. Runs an operation forwards and backwards on that GPU and on the CPU."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

Operation = Callable[..., Any]


def compare(device: str, tried: Operation, reference: Operation, shapes: Sequence[Sequence[int]], half: bool) -> None:
    torch.manual_seed(0)
    dtype, tolerance = (torch.float16, 2e-2) if half else (torch.float32, 2e-3)
    values = [torch.randn(*shape).to(dtype) for shape in shapes]
    results = []
    for operation, inputs in (
        (tried, [value.to(device, copy=True).requires_grad_() for value in values]),
        (reference, [value.double().requires_grad_() for value in values]),
    ):
        output = operation(*inputs)
        output.square().sum().backward()
        results.append([each.detach().cpu().double() for each in (output, *(value.grad for value in inputs))])
    for actual, expected in zip(*results):
        torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * expected.abs().max().item())


def matmul(device: str) -> None:
    compare(device, torch.matmul, torch.matmul, [(96, 128), (128, 64)], half=False)


def convolution(device: str) -> None:
    def grouped(image: Any, weight: Any) -> Any:
        """With too old a driver, plain convolutions work and grouped ones do not."""
        return torch.nn.functional.conv2d(image, weight, padding=1, groups=3)

    compare(device, grouped, grouped, [(2, 6, 16, 16), (12, 2, 3, 3)], half=False)


def plain_attention(query: Any, key: Any, value: Any) -> Any:
    weights = (torch.einsum("bmhk,bnhk->bhmn", query, key) / query.shape[-1] ** 0.5).softmax(-1)
    return torch.einsum("bhmn,bnhk->bmhk", weights, value)


def attention(device: str) -> None:
    from xformers import ops

    def with_ck(*inputs: Any) -> Any:
        return ops.memory_efficient_attention(*inputs, op=ops.MemoryEfficientAttentionCkOp)

    compare(device, with_ck, plain_attention, [(1, 128, 4, 64)] * 3, half=True)


def device_of(gfx: str) -> str:
    found = [torch.cuda.get_device_properties(index).gcnArchName for index in range(torch.cuda.device_count())]
    for index, name in enumerate(found):
        if name.partition(":")[0] == gfx:
            return f"cuda:{index}"
    sys.exit(f"torch does not see the host's {gfx}; it sees: {found}. Check the driver and HSA_OVERRIDE_GFX_VERSION.")


if __name__ == "__main__":
    {"matmul": matmul, "convolution": convolution, "attention": attention}[sys.argv[1]](device_of(sys.argv[2]))
    print("agrees")
