"""What must hold of every explanation."""


def _is_same(a, b):
    return a is None or b is None or a.dtype != b.dtype or a.tobytes() == b.tobytes()


def assert_consistent(explanation, array):
    """The replay has given the array's value, and each operand is what its step has made."""
    text = str(explanation)
    assert explanation.value.tobytes() == array[explanation.index].tobytes(), text
    assert "The replay gives it another value" not in text, text
    operands = (operand for step in explanation.steps for operand in step.operands)
    for operand in operands:
        # The steps of such a remark are for another trip, or for what has chosen an assignment.
        made = [step.value for step in operand.steps if "earlier trips" not in operand.remark]
        assert not made or any(_is_same(operand.value, v) for v in made), f"{operand} in\n{text}"
