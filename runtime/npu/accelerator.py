"""Keeping the device out of torch's answers to "which accelerator does this machine have?".

Torch gives that role to any named back end. `DataLoader` would then pin memory for it, and
code that uses `torch.accelerator` would move its models there.
"""

from typing import Any


def exclude_npu(torch: Any) -> None:
    """Hides the device from torch's accelerator queries. It must run before the device is named."""
    try:
        built_for = torch._C._accelerator_getAccelerator()
    except (AttributeError, RuntimeError):  # Before torch 2.7, which has no device from us anyway.
        return
    activities = torch.autograd._supported_activities

    def usable(check: bool = False) -> Any:
        return built_for if torch.accelerator.is_available() else torch.device("cpu")

    def other_activities() -> set[Any]:
        return activities() - {torch.profiler.ProfilerActivity.PrivateUse1}

    torch._C._accelerator_getAccelerator = lambda: built_for
    torch._C._get_accelerator = usable
    torch.autograd._supported_activities = other_activities
