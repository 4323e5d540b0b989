"""A seeded C project of many files. Every function is reachable, and all arithmetic is unsigned."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from random import Random

HEADER = """\
#include <stdint.h>

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__))

_Noreturn void failed(int line);
"""

DRIVER = """\
#include "driver.h"

uint32_t unit0(uint32_t x);

_Noreturn void failed(int line) {
    fail(line);
}

static void exercise(void) {
    for (int round = 0; round < 20; round++) absorb_number(unit0(next_random()));
    report("units");
}
"""

MAKEFILE = """\
SOURCES = driver.c $(sort $(wildcard src/*.c))

include support/rules.mk
"""


def expression(rng: Random, names: list[str], depth: int = 2) -> str:
    if depth == 0:
        return rng.choice(names)
    left = expression(rng, names, depth - 1)
    right = expression(rng, names, rng.randrange(depth))
    return rng.choice(
        [
            f"({left} {rng.choice('+-^')} {right} * {rng.randrange(3, 200, 2)}u)",
            f"({left} + ({right} {rng.choice(['<<', '>>'])} {rng.randrange(1, 12)}))",
            f"({left} ^ {rng.randrange(1 << rng.choice([7, 16, 32]))}u)",
            f"({left} + {right} % {rng.randrange(3, 99)}u)",
            f"({left} & {1 << rng.randrange(6)}u ? {right} : ~{rng.choice(names)})",
        ]
    )


def sort(rng: Random) -> str:
    count, order = rng.randrange(5, 30), rng.choice("<>")
    return f"""
    uint32_t items[{count}];
    for (uint32_t i = 0; i < {count}; i++) {{
        uint32_t at = i, item = x = {expression(rng, ["x", "i"])} + i;
        for (; at > 0 && items[at - 1] {order} item; at--) items[at] = items[at - 1];
        items[at] = item;
    }}
    for (int i = 1; i < {count}; i++) CHECK(!(items[i - 1] {order} items[i]));
    return items[y % {count}] + x;"""


def machine(rng: Random) -> str:
    states = rng.randrange(3, 10)
    cases = "".join(
        f"\n        case {state}: x += {expression(rng, ['x', 'y'])}; state = {rng.randrange(states)}; break;"
        for state in range(states)
    )
    return f"""
    for (uint32_t state = 0, step = 0; step < {rng.randrange(8, 40)}; step++) {{
        switch ((state + x) % {states + 1}) {{{cases}
        default: y ^= x;
        }}
    }}
    return x ^ y;"""


def lookup(rng: Random) -> str:
    keys = sorted(rng.sample(range(1000), rng.randrange(4, 16)))
    return f"""
    static const uint16_t keys[] = {{{", ".join(map(str, keys))}}};
    uint32_t low = 0, high = {len(keys)}, wanted = {expression(rng, ["x", "y"])} % 1000;
    while (low < high) {{
        uint32_t middle = (low + high) / 2;
        if (keys[middle] < wanted) low = middle + 1; else high = middle;
    }}
    CHECK(low == {len(keys)} || keys[low] >= wanted);
    return {expression(rng, ["x", "low"])} + low;"""


def codec(rng: Random) -> str:
    bits = rng.randrange(3, 8)
    return f"""
    uint8_t bytes[12];
    uint32_t size = 0, value = {expression(rng, ["x", "y"])}, back = 0;
    for (uint32_t rest = value; rest; rest >>= {bits}) bytes[size++] = rest & {(1 << bits) - 1};
    while (size--) {{
        back = back << {bits} | bytes[size];
        y += {expression(rng, ["y", "back"], 1)};
    }}
    CHECK(back == value);
    return y;"""


def queue(rng: Random) -> str:
    size = rng.randrange(3, 12)
    return f"""
    static struct {{ uint32_t key, value; }} ring[{size}];
    static uint32_t next;
    for (int i = 0; i < {size}; i++)
        if (ring[i].key == x % {size + 3}) return ring[i].value += {expression(rng, ["x", "y"], 1)};
    ring[next].key = x % {size + 3};
    ring[next].value = {expression(rng, ["x", "y"])};
    next = (next + 1) % {size};
    return y + next;"""


def rules(rng: Random) -> str:
    lines = (
        f"\n    if ({expression(rng, ['x', 'y'], 1)} % {rng.randrange(2, 7)} == 0) "
        f"{rng.choice(['x +=', 'y ^=', 'return'])} {expression(rng, ['x', 'y'])};"
        for _ in range(rng.randrange(2, 7))
    )
    return "".join(lines) + "\n    return x - y;"


BODIES: list[Callable[[Random], str]] = [sort, machine, lookup, codec, queue, rules]


def unit(rng: Random, number: int, files: int) -> str:
    """The units form a tree, in which each calls up to four others."""
    children = [child for child in range(4 * number + 1, 4 * number + 5) if child < files]
    parts = ['#include "project.h"\n', *(f"uint32_t unit{child}(uint32_t x);" for child in children)]
    calls = []
    # Most files are short, and a few are long.
    for index in range(min(40, int(3 * rng.paretovariate(2)))):
        body = rng.choice(BODIES)
        name = f"{body.__name__}_{number}_{index}"
        parts.append(
            f"\n{rng.choice(['static ', ''])}uint32_t {name}(uint32_t x, uint32_t y) {{{body(rng)}\n}}"
        )
        calls += [f"{name}(x, {expression(rng, ['x'], 1)})" for _ in range(rng.randrange(1, 3))]
    calls += [f"unit{child}(x)" for child in children]
    rng.shuffle(calls)
    steps = "".join(f"    x = x * 33 + {call};\n" for call in calls)
    return "\n".join([*parts, f"\nuint32_t unit{number}(uint32_t x) {{\n{steps}    return x;\n}}\n"])


def write_project(folder: Path, files: int, seed: int) -> None:
    rng = Random(seed)
    (folder / "src").mkdir()
    (folder / "src/project.h").write_text(HEADER)
    (folder / "driver.c").write_text(DRIVER)
    (folder / "Makefile").write_text(MAKEFILE)
    for number in range(files):
        (folder / f"src/unit{number}.c").write_text(unit(rng, number, files))
