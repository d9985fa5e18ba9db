"""The rows of the table of releases that concern how a signature or a call is written."""

import ast
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.frontend import annotations, portability
from pypto_mlir.frontend.parameters import Parameter
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.walker import Frame
from pypto_mlir.releases import forms


def is_language(value: Any) -> bool:
    return inspect.ismodule(value) and value.__name__ == "pypto_mlir.language"


def check_annotations(nodes: Iterable[ast.expr | None], frame: Frame) -> None:
    """Checks the names of `pl` in annotations, which the walk does not evaluate."""
    for node in (inner for root in nodes if root for inner in ast.walk(root)):
        match node:
            case ast.Attribute(value=ast.Name(id=owner)) if is_language(frame.peek(owner)):
                portability.check_name(f"pl.{node.attr}", frame.source.position(node, frame.caller))


def _declared(source: Source) -> list[ast.arg]:
    declared = source.node.args
    return [*declared.posonlyargs, *declared.args, *declared.kwonlyargs]


def check_signature(frame: Frame) -> None:
    """Checks the annotations of the function that a frame is about to run."""
    written = [node.annotation for node in _declared(frame.source)]
    check_annotations([*written, frame.source.node.returns], frame)


def _is_held_in_a_name(node: ast.expr | None, annotation: Any) -> bool:
    match node:
        case ast.Constant(value=str(text)):
            return _is_held_in_a_name(ast.parse(text.strip(), mode="eval").body, annotation)
        case ast.Attribute(attr=name) if isinstance(annotation, DataType):
            return name.removeprefix("DT_") != annotation.name
    return isinstance(node, ast.Name | ast.Attribute)


def _has_fp16(module: ModuleOp) -> bool:
    blocks = (block for op in module.walk() for region in op.regions for block in region.blocks)
    values = (v for b in blocks for v in (*b.args, *(r for op in b.ops for r in op.results)))
    return any(getattr(value.type, "dtype", None) is DataType.FP16 for value in values)


def check_parameters(parameters: Sequence[Parameter], frame: Frame) -> None:
    """Checks a kernel's parameters, once its body has been translated."""
    for (name, annotation, position), node in zip(parameters, _declared(frame.source), strict=True):
        is_tiling = isinstance(annotation, pl.StructType)
        if not is_tiling and _is_held_in_a_name(node.annotation, annotation):
            portability.check(forms.NAMED_ANNOTATION, position=position)
        if annotation is DataType.FP16 or annotation is DataType.BF16:
            portability.check(forms.HALF_FLOAT_PARAMETER, position=position)
        if name == "half" and _has_fp16(frame.emitter.iteration.module):
            portability.check(forms.PARAMETER_NAMED_HALF, position=position)
        if isinstance(annotation, annotations.Tensor):
            portability.check_members(annotation.options, position)


def check_helper_call(callee: Source, has_keywords: bool) -> None:
    declared = callee.node.args
    if declared.kwonlyargs or declared.posonlyargs:
        subject = f"the keyword-only or positional-only parameters of '{callee.name}'"
        portability.check(forms.HELPER_PARAMETER_KINDS, subject)
    elif has_keywords:
        portability.check(forms.HELPER_KEYWORDS, f"keyword arguments to '{callee.name}'")


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant)


def check_operation_call(name: str, node: ast.Call) -> None:
    if name == "pl.TileType" and node.args:
        portability.check(forms.POSITIONAL_TILE_TYPE)
    elif name == "pl.const":
        values = [*node.args[:1], *(k.value for k in node.keywords if k.arg == "value")]
        if not all(map(_is_literal, values)):
            portability.check(forms.COMPUTED_CONST)
