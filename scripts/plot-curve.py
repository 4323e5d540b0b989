"""Draws the learning curve that `examples/ppo.py --curve` writes.

python scripts/plot-curve.py CURVE.csv CURVE.svg
"""

import csv
import sys
from pathlib import Path

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 320, 56, 616, 16, 272
HIGHEST = 1.2


def main() -> None:
    with open(sys.argv[1], newline="") as file:
        curve = [(int(row["steps"]), float(row["size_ratio"])) for row in csv.DictReader(file)]
    last = curve[-1][0]

    def x(steps: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * steps / last, 1)

    def y(ratio: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * max(ratio, 0) / HIGHEST, 1)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for ratio in (fifths / 5 for fifths in range(7)):
        style = 'stroke="#c33" stroke-dasharray="6 4"' if ratio == 1 else 'stroke="#ddd"'
        parts.append(f'<path d="M{LEFT} {y(ratio)}H{RIGHT}" {style}/>')
        parts.append(f'<text x="{LEFT - 16}" y="{y(ratio) + 4}">{ratio:.1f}</text>')
    for steps in (last * quarter / 4 for quarter in range(5)):
        parts.append(f'<text x="{x(steps)}" y="{BOTTOM + 18}">{steps / 1000:.0f}k</text>')
    points = " ".join(f"{x(steps)},{y(ratio)}" for steps, ratio in curve)
    parts += [
        f'<polyline points="{points}" fill="none" stroke="#26a" stroke-width="1.5"/>',
        f'<text x="{LEFT + 16}" y="{y(1) - 6}" fill="#c33">-Oz</text>',
        f'<text x="{x(last / 2)}" y="{HEIGHT - 10}">steps</text>',
        f'<text transform="translate(16 {y(HIGHEST / 2)}) rotate(-90)">mean size ratio in training</text>',
    ]
    style = 'font-family="sans-serif" font-size="12" text-anchor="middle"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" {style}>'
    Path(sys.argv[2]).write_text("\n".join([head, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
