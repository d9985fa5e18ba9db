"""The names of the register types, which serve only in annotations."""

from typing import Any, NoReturn

from pypto_mlir.errors import NotSupported

__all__ = ["mask_reg", "mask_tensor", "reg_tensor"]


class _TypeName:
    refusal = (
        "'{}' is a type name and cannot be called; a register comes into being by assignment, "
        "as in `x = vf.full(0.0)` or `m = vf.create_mask()`"
    )

    def __new__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotSupported(cls.refusal.format(f"vf.{cls.__name__}"))


class reg_tensor(_TypeName):
    """The type of a data register."""


class mask_reg(_TypeName):
    """The type of a mask. `mask_tensor` is its older name."""


mask_tensor = mask_reg
