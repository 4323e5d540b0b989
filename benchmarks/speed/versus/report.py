"""The comparison as a Markdown table, and as a chart."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

from sides import SIZES


@dataclass
class Row:
    """An operation, and how long each side takes over it."""

    name: str
    is_charted: bool = True
    # The other side's seconds and ours, by size. Ours are `None` where we did not get there.
    seconds: dict[str, tuple[float, float | None]] = field(default_factory=dict)
    # Whether the figure is our time over theirs.
    is_overhead: bool = False

    def ratio(self, size: str) -> float:
        theirs, ours = self.seconds[size]
        return 0 if ours is None else ours / theirs if self.is_overhead else theirs / ours

    def cell(self, size: str) -> str:
        if size not in self.seconds:
            return ""
        theirs, ours = self.seconds[size]
        if ours is None:
            return "not reached"
        return f"**{figure(self.ratio(size))}\u00d7** ({figure(theirs * 1e3)} / {figure(ours * 1e3)})"


def figure(number: float) -> str:
    """Three digits, or all before the point."""
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def table(rows: list[Row], instructions: dict[str, int]) -> str:
    lines = [
        ["Times faster (their ms / ours)", *(f"{n:,} instructions" for n in instructions.values())],
        ["---"] * (len(instructions) + 1),
        *([row.name, *map(row.cell, instructions)] for row in rows if row.seconds),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: list[Row]) -> str:
    """A bar for each size of each charted row, on a logarithmic axis."""
    left, decade, bar, top = 250, 110, 11, 34
    colours = dict(zip(SIZES, ("#9ecae1", "#4292c6", "#08519c"), strict=True))

    def x(ratio: float) -> float:
        return round(left + decade * math.log10(max(ratio, 1)), 1)

    parts, y = [], top
    for row in (row for row in rows if row.is_charted and row.seconds):
        middle = y + len(row.seconds) * bar / 2 + 4
        parts.append(f'<text x="{left - 8}" y="{middle}" text-anchor="end">{escape(row.name)}</text>')
        for size in row.seconds:
            end = x(row.ratio(size))
            parts.append(f'<path d="M{left} {y}H{end}v{bar - 1}H{left}" fill="{colours[size]}"/>')
            parts.append(f'<text x="{end + 4}" y="{y + 9}" font-size="10">{figure(row.ratio(size))}</text>')
            y += bar
        y += 9
    width, height = left + 4 * decade + 50, y + 36
    frame = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for ratio in (10**power for power in range(5)):
        frame.append(f'<path d="M{x(ratio)} {top - 6}V{y}" stroke="#ddd"/>')
        frame.append(f'<text x="{x(ratio)}" y="{y + 13}" text-anchor="middle">{ratio:,}</text>')
    frame.append(f'<text x="{x(100)}" y="{y + 30}" text-anchor="middle">times faster than CompilerGym</text>')
    for at, (size, colour) in zip(range(left, width, 90), colours.items(), strict=False):
        frame.append(f'<path d="M{at} 8h12v10h-12" fill="{colour}"/><text x="{at + 16}" y="17">{size}</text>')
    style = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {style}>'
    return "\n".join([head, *frame, *parts, "</svg>\n"])
