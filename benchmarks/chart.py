"""A bar chart of speed ratios as SVG. The scale is logarithmic, and the bars start at 1×."""

import math
from html import escape

TITLE = "Speed over the fastest of NumPy, PyTorch and Numba"
COLORS = ["#1f5fa8", "#8db8e3", "#c2570c", "#f3b683"]
WIDTH, LEFT, RIGHT, TOP = 820, 250, 40, 84
BAR, GAP = 11, 12


def _text(x, y, content, anchor="start", size=13):
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}" fill="#1f2328">{escape(content)}</text>'


def _box(x, y, width, height, color):
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{color}"/>'


def draw(bars):
    """The chart as SVG text. `bars` maps each workload to its ratio in each setting."""
    settings = list(next(iter(bars.values())))
    colors = {name: COLORS[index % len(COLORS)] for index, name in enumerate(settings)}
    powers = [math.log2(ratio) for ratios in bars.values() for ratio in ratios.values()]
    lowest, highest = min(math.floor(min(powers) - 0.3), -1), max(math.ceil(max(powers)), 1)
    pitch = len(settings) * BAR + GAP
    bottom = TOP + len(bars) * pitch

    def x_of(ratio):
        return LEFT + (math.log2(ratio) - lowest) / (highest - lowest) * (WIDTH - LEFT - RIGHT)

    parts = [_box(0, 0, WIDTH, bottom + 30, "white"), _text(16, 28, TITLE, size=17)]
    for index, (name, color) in enumerate(colors.items()):
        x = 16 + index * (WIDTH - 32) / max(len(colors), 4)
        parts += [_box(x, 46, 12, 12, color), _text(x + 18, 57, name)]
    for power in range(lowest, highest + 1):
        x = x_of(2**power)
        parts.append(_box(x - 0.5, TOP - GAP, 1, bottom - TOP + GAP, "#ddd" if power else "#555"))
        parts.append(_text(x, bottom + 17, f"{2**power:g}×", "middle"))
    for row, (name, ratios) in enumerate(bars.items()):
        top = TOP + row * pitch
        parts.append(_text(LEFT - 12, top + len(settings) * BAR / 2 + 4, name, "end"))
        for index, (setting, ratio) in enumerate(ratios.items()):
            y, (start, end) = top + index * BAR, sorted((x_of(1), x_of(ratio)))
            parts.append(_box(start, y, end - start, BAR - 1, colors[setting]))
            x, anchor = (end + 4, "start") if ratio >= 1 else (start - 4, "end")
            parts.append(_text(x, y + BAR - 2, f"{ratio:.2f}", anchor, 10))
    size = f'width="{WIDTH}" height="{bottom + 30}" viewBox="0 0 {WIDTH} {bottom + 30}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, f"<title>{TITLE}</title>", *parts, "</svg>\n"])
