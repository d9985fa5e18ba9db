"""A second rule for one op, or a second handler for one kind of syntax, is an error."""

import ast

import pytest

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.frontend.walker import HandlerTable


def first(*_):
    pass


def second(*_):
    pass


@pytest.mark.parametrize(
    ("known", "again", "name"),
    [
        (pl.AddOp, pl.AddOp, "AddOp"),
        (pl.TileBinaryOp, pl.TileBinaryOp, "TileBinaryOp"),
        ("pl.add", "pl.add", "pl.add"),
        (pl.AddOp, "pl.add", "pl.add"),
        ("pl.add", pl.AddOp, "AddOp"),
    ],
)
def test_a_duplicate_rule_is_refused_and_changes_nothing(known, again, name):
    table = RuleTable()
    table.on(known)(first)
    with pytest.raises(ValueError, match=f"^{name} already has the rule first$"):
        table.on(pl.NegOp, again)(second)
    assert table[pl.AddOp] is first
    assert table.find(pl.NegOp) is None


def test_a_member_may_have_another_rule_than_its_family():
    table = RuleTable()
    table.on(pl.TileBinaryOp)(first)
    assert table[pl.AddOp] is first
    table.on(pl.AddOp)(second)
    assert (table[pl.AddOp], table[pl.SubOp]) == (second, first)


def test_a_module_whose_import_was_cut_short_may_register_again():
    table, source = RuleTable(), "table.on('pl.add')(rule)"
    for rule in (first, second):
        exec(source, {"__name__": "rules", "table": table, "rule": rule})
    assert table[pl.AddOp] is second
    with pytest.raises(ValueError, match="already has the rule second"):
        exec(source, {"__name__": "other", "table": table, "rule": first})


def test_a_duplicate_handler_is_refused():
    table, other = HandlerTable(), HandlerTable()
    table.on(ast.If)(first)
    other.on(ast.If)(second)
    with pytest.raises(ValueError, match=r"^ast\.If already has the handler first$"):
        table.on(ast.If)(second)
    with pytest.raises(ValueError, match=r"^ast\.If already has the handler first$"):
        table.include(other)
    assert table[ast.If] is first
