"""A PyTorch device, such as a GPU, for the kernel to run on. Nothing else imports PyTorch."""

from functools import cache
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.errors import SettingsError, needing_extra

_BLOCK_NUMBERS = {True: 2**27, False: 2**20}  # by whether it is a GPU, which needs large blocks to be busy


class Device:
    def __init__(self, name: str) -> None:
        with needing_extra("gpu"):
            import array_api_compat.torch  # noqa: F401
            import torch

        self._torch: Any = torch
        try:
            self._device = torch.zeros(1, dtype=torch.float64, device=name).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise SettingsError(f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
        is_gpu = self._device.type == "cuda"
        self.block_numbers = _BLOCK_NUMBERS[is_gpu]
        self.kept_bytes = torch.cuda.mem_get_info(self._device)[0] // 4 if is_gpu else 2**27

    def block_frames(self, numbers_a_frame: int) -> int:
        return max(self.block_numbers // numbers_a_frame, 256)

    def put(self, array: Array) -> Any:
        return self._torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self._device)

    def get(self, tensor: Any) -> Array:
        return np.asarray(tensor.cpu())


device_named = cache(Device)
