"""What this machine is, and the settings that suit it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from mmda.errors import InputError

Precision = Literal['auto', 'bf16', 'fp32']


def default_device() -> torch.device:
    """The current GPU, or the CPU."""
    return torch.device('cuda' if torch.cuda.is_available() else 'cpu')


def device_name(device: torch.device) -> str:
    """The make of the device, for reports."""
    if device.type == 'cuda':
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get('cpu_name') or platform.machine()
    return f'{name}, {torch.get_num_threads()} threads'


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """The type that convolutions and matrix products use. ``'auto'`` is bf16 where that is native."""
    if precision not in ('auto', 'bf16', 'fp32'):
        raise InputError(f"The precision is {precision!r}; it must be 'auto', 'bf16' or 'fp32'.")
    if precision != 'auto':
        return torch.bfloat16 if precision == 'bf16' else torch.float32
    if device.type == 'cuda':
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get('avx512_bf16', False)
    return torch.bfloat16 if native else torch.float32


def precision_name(precision: Precision, device: torch.device) -> str:
    """``'bfloat16'`` or ``'float32'``, for reports."""
    return str(compute_dtype(precision, device)).removeprefix('torch.')


@contextmanager
def without_tuning() -> Iterator[None]:
    """Stop cuDNN from timing its algorithms, which does not pay where each image may have a new size."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def peak_memory() -> float:
    """The most megabytes that this process has held: on its GPU, or else on the host."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 1e6
    import resource

    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if platform.system() == 'Darwin' else 1024)
        / 1e6
    )


def keep_freed_memory() -> None:
    """Stop glibc from handing large freed blocks back to the system, for the rest of the process.

    Each step on a CPU frees and allocates the same activations, and faulting their pages in again costs
    more than the element-wise arithmetic on them.
    """
    if platform.libc_ver()[0] == 'glibc':
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, -1)
