"""Where torch runs, and in what precision."""

import os
import re
from typing import get_args

import torch

from asrkit.errors import AsrkitError
from asrkit.parallel import allocated_cores
from asrkit.records import Precision


def choose_device(name: str) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N."""
    # torch counts the machine's cores, which in a container or a cluster job may not all be ours.
    torch.set_num_threads(min(torch.get_num_threads(), allocated_cores()))
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name):
        raise AsrkitError(f"there is no device {name!r}; choose auto, cpu, cuda or cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and not (torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()):
        raise AsrkitError(f"--device {name}: torch finds no such CUDA device here; use --device cpu")
    return device


def reuse_between_steps() -> None:
    """Keep memory and oneDNN's kernels for the next training step. Call it before the first convolution."""
    torch.empty(31 * 2**20, dtype=torch.uint8)  # once it has freed so large a block, glibc keeps smaller ones
    for variable in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(variable, "4096")  # an epoch's shapes overflow the usual 1,024


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.get_num_threads()} threads)"


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions of its own, bfloat16 is emulated and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_exact_int8() -> bool:
    """Whether the CPU multiplies signed bytes at full speed."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def choose_precision(wanted: Precision, device: torch.device) -> Precision:
    """For running a published network. 8 bits beat float32 on any x86 processor with AVX2."""
    has_int8 = (
        device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
    )
    if wanted not in get_args(Precision):
        raise AsrkitError(f"there is no precision {wanted!r}; choose from {', '.join(get_args(Precision))}")
    if wanted == "int8" and not has_int8:
        raise AsrkitError("int8 runs only on a CPU with AVX2; leave the precision to asrkit")
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bfloat16" if has_fast_bfloat16(device) else "float16"
    return "int8" if has_int8 else "float32"
