"""Keeping the device out of torch's answers to "which accelerator does this machine have?".

Torch gives that role to any named back end. `DataLoader` would then pin memory for it,
`DataParallel` would move models to it, and so would any code that uses `torch.accelerator`.
"""

import sys
from typing import Any


def exclude_npu(torch: Any) -> None:
    """Must come before the device is named."""
    try:
        built_for = torch._C._accelerator_getAccelerator()
    except (AttributeError, RuntimeError):  # Before torch 2.7, which has no device from us anyway.
        return
    device_type = torch._utils._get_available_device_type
    activities = torch.autograd._supported_activities

    def usable(check: bool = False) -> Any:
        return built_for if torch.accelerator.is_available() else torch.device("cpu")

    def other_device_type() -> str | None:
        return None if (found := device_type()) == "npu" else found

    def other_activities() -> set[Any]:
        return activities() - {torch.profiler.ProfilerActivity.PrivateUse1}

    torch._C._accelerator_getAccelerator, torch._C._get_accelerator = lambda: built_for, usable
    torch.autograd._supported_activities = other_activities
    for home in (torch._utils, sys.modules["torch.nn.parallel.data_parallel"]):
        vars(home)["_get_available_device_type"] = other_device_type
