"""The threads of one process, and the processes that torchrun starts, among which training divides its work."""

import gc
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module

import torch
from torch import Tensor, distributed

from asrkit.console import silence
from asrkit.devices import choose_device
from asrkit.errors import AsrkitError

_PATIENCE = timedelta(hours=24)  # the first process may have features to compute


class Threads:
    """A small network's operations are too short to share among cores, so each core takes a task of its own."""

    def __init__(self, pool: ThreadPoolExecutor | None = None) -> None:
        self._pool = pool

    def run[Result](self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Their results, in order."""
        return (self._pool.map if self._pool else map)(lambda task: task(), tasks)


@contextmanager
def threads_for(tasks: int) -> Iterator[Threads]:
    """As many as the cores allow. Any cores that are left over go to torch's operations."""
    cores = torch.get_num_threads()
    if (count := min(tasks, cores)) == 1:
        yield Threads()
        return
    torch.set_num_threads(cores // count)  # new threads take it over
    try:
        with ThreadPoolExecutor(count) as pool:
            yield Threads(pool)
    finally:
        torch.set_num_threads(cores)


@dataclass(frozen=True)
class Team:
    """The processes that train one model. Each must make the same calls in the same order."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and messages."""
        return self.rank == 0

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def gathered[Item](self, own: Item) -> list[Item]:
        """Everyone's, the leader's first."""
        everyones = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(everyones, own)
        return everyones

    def summed(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def take_leaders(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor, src=0)


@contextmanager
def joined_team(device_name: str) -> Iterator[Team]:
    """Under torchrun, all of its processes, each on the GPU of its local rank if there are GPUs. Else only this one."""
    device = choose_device(device_name)
    if "RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield Team(device)
        return
    if device.type == "cuda":
        if device.index is not None:
            raise AsrkitError("under torchrun each process has its own GPU; choose them with CUDA_VISIBLE_DEVICES")
        torch.cuda.set_device(device := choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}"))
    import_module("torch.distributed.nn")  # imported later, its default arguments would hold on to the group
    # What is on the host goes by gloo, so that nothing waits for a GPU.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    warnings.filterwarnings("ignore", "Grad strides do not match")  # only along a convolution's one input channel
    team = Team(device, distributed.get_rank(), distributed.get_world_size())
    if not team.leads:
        silence()
    try:
        yield team
        distributed.barrier()  # gloo's threads abort the process if Python ends while they still hold tensors
    except RuntimeError as error:
        if isinstance(error, distributed.DistError) or "gloo" in str(error):  # its errors have no class of their own
            raise AsrkitError(f"process {team.rank} lost contact with another; the same command resumes") from error
        raise
    finally:
        gc.collect()  # DistributedDataParallel would keep the group and its threads alive
        distributed.destroy_process_group()
