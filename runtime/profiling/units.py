"""Numbers as a profile shows them. The text is ASCII, so that any terminal takes it."""


def size(count: float) -> str:
    """A number of bytes, such as `1.5 MiB`."""
    power = min(max(int(count).bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def duration(microseconds: float) -> str:
    """With no more digits than an estimate can support."""
    decimals = 2 if microseconds < 10 else 1 if microseconds < 100 else 0
    return f"{microseconds:,.{decimals}f} us"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
