"""The rows of the table of releases that concern how a signature or a call is written."""

import ast
import inspect
from collections.abc import Iterable, Sequence
from enum import EnumMeta
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import Position
from pypto_mlir.frontend import annotations, portability
from pypto_mlir.frontend.emission import in_simt_code
from pypto_mlir.frontend.parameters import Parameter
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.walker import Frame
from pypto_mlir.releases import forms


def _is_language(value: Any) -> bool:
    return inspect.ismodule(value) and value.__name__ == "pypto_mlir.language"


def check_attribute(owner: Any, node: ast.Attribute, source: Source) -> None:
    """Checks a name of `pl`, or a member of one of its enums.

    A member that is passed on is left to the call that takes it, which warns once for both.
    """
    if _is_language(owner):
        value = vars(owner).get(node.attr)
        if not (isinstance(value, EnumMeta) and value.__name__ == node.attr):
            portability.check_name(f"pl.{node.attr}")
    elif isinstance(owner, EnumMeta) and not source.is_in_argument(node):
        portability.check_members([owner.__members__.get(node.attr)])


def _unquoted(node: ast.expr) -> ast.expr:
    """An annotation without its quotes. Text that is no expression stays as it is."""
    while isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            node = ast.parse(node.value.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            break
    return node


def _check_annotation(name: str, position: Position) -> None:
    if name == "pl.Tile" and in_simt_code():
        portability.check_if_pinned(forms.NAMES[name], position=position)
    else:
        portability.check_name(name, position)


def check_annotations(nodes: Iterable[ast.expr | None], frame: Frame) -> None:
    """Checks the names of `pl` in annotations, which the walk does not evaluate."""
    for root in filter(None, nodes):
        position = frame.source.position(root, frame.caller)
        for node in ast.walk(_unquoted(root)):
            match node:
                case ast.Attribute(value=ast.Name(id=owner)) if _is_language(frame.peek(owner)):
                    _check_annotation(f"pl.{node.attr}", position)
                case ast.Name(id=name) if frame.peek(name) is annotations.Tile:
                    _check_annotation("pl.Tile", position)


def check_jit_keywords(keywords: Iterable[str], source: Source) -> None:
    """Checks the keywords that `pl.jit` was given, each at its place in the decorator if any."""
    calls = (node for node in source.node.decorator_list if isinstance(node, ast.Call))
    written = {node.arg: source.position(node) for call in calls for node in call.keywords}
    for keyword in keywords:
        portability.check_name(f"pl.jit({keyword}=)", written.get(keyword))


def _declared(source: Source) -> list[ast.arg]:
    declared = source.node.args
    return [*declared.posonlyargs, *declared.args, *declared.kwonlyargs]


def check_signature(frame: Frame) -> None:
    """Checks the annotations of the function that a frame is about to run."""
    written = [node.annotation for node in _declared(frame.source)]
    check_annotations([*written, frame.source.node.returns], frame)


def _is_spelt_out(node: ast.expr, annotation: Any) -> bool:
    match _unquoted(node):
        case ast.Attribute(attr=name) if isinstance(annotation, DataType):
            return name.removeprefix("DT_") == annotation.name
        case ast.Subscript() | ast.Call():
            return not isinstance(annotation, DataType)
    return False


def _has_fp16(module: ModuleOp) -> bool:
    blocks = (block for op in module.walk() for region in op.regions for block in region.blocks)
    values = (v for b in blocks for v in (*b.args, *(r for op in b.ops for r in op.results)))
    return any(getattr(value.type, "dtype", None) is DataType.FP16 for value in values)


def check_parameters(parameters: Sequence[Parameter], frame: Frame) -> None:
    """Checks a kernel's parameters, once its body has been translated."""
    for (name, annotation, position), node in zip(parameters, _declared(frame.source), strict=True):
        is_tiling = isinstance(annotation, pl.StructType)
        if node.annotation and not (is_tiling or _is_spelt_out(node.annotation, annotation)):
            portability.check(forms.NAMED_ANNOTATION, position=position)
        if annotation is DataType.FP16 or annotation is DataType.BF16:
            portability.check(forms.HALF_FLOAT_PARAMETER, position=position)
        if name == "half" and _has_fp16(frame.emitter.iteration.module):
            portability.check(forms.PARAMETER_NAMED_HALF, position=position)
        if isinstance(annotation, annotations.Tensor):
            portability.check_members(annotation.options, position)


def check_helper_call(
    callee: Source, has_keywords: bool, defaults: Iterable[Any], is_simt: bool
) -> None:
    """Checks a call that leaves some parameters of a helper at these `defaults`."""
    if any(isinstance(value, pl.TileSpec) for value in defaults):
        portability.check(forms.CAPTURED_TILE_TYPE)
    declared = callee.node.args
    if declared.kwonlyargs or declared.posonlyargs:
        subject = f"the keyword-only or positional-only parameters of '{callee.name}'"
        portability.check(forms.HELPER_PARAMETER_KINDS, subject)
    elif has_keywords:
        form = forms.SIMT_KEYWORDS if is_simt else forms.HELPER_KEYWORDS
        portability.check(form, f"keyword arguments to '{callee.name}'")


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
