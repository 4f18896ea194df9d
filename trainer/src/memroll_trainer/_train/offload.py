"""Lends the device's memory to the servers between batches."""

from collections.abc import Iterable

import torch


class Offload:
    """Moves the bytes behind tensors to the host and back.

    The tensors stay the same objects on the same device, with empty storage, so the references that FSDP and
    the optimizer hold stay good. While they are away, only `readable` may touch them.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._copies: dict[torch.UntypedStorage, torch.UntypedStorage] = {}
        self.away = False

    def leave(self, tensors: Iterable[torch.Tensor]) -> None:
        if self.away:
            return
        gpu = self._device.type == "cuda"
        previous, self._copies = self._copies, {}
        for tensor in tensors:
            storage = tensor.untyped_storage()
            if tensor.device.type != self._device.type or storage in self._copies or not storage.nbytes():
                continue
            copy = previous.pop(storage, None)
            if copy is None:
                copy = torch.empty(storage.nbytes(), dtype=torch.uint8, pin_memory=gpu).untyped_storage()
            self._copies[storage] = copy.copy_(storage)
            storage.resize_(0)
        self.away = True
        if gpu:
            torch.cuda.synchronize(self._device)
            torch.cuda.empty_cache()

    def come_back(self) -> None:
        if self.away:
            for storage, copy in self._copies.items():
                storage.resize_(copy.nbytes())
                storage.copy_(copy)
            self.away = False

    def readable(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the tensor's values on the host. It does not use the device while they are away."""
        copy = self._copies.get(tensor.untyped_storage()) if self.away else None
        if copy is None:
            return tensor.cpu()
        return torch.empty(0, dtype=tensor.dtype).set_(
            copy, tensor.storage_offset(), tensor.shape, tensor.stride()
        )
