"""What the scripts share. They run under CompilerGym's Python 3.9 too."""

import os
import tempfile
from pathlib import Path

import compiler_gym
import numpy as np
from compiler_gym.datasets import Benchmark

SOURCE = """
int printf(const char *, ...);
static int square(int x) {{ return x * x; }}
int main(void) {{
    int sum = 0;
    for (int i = 0; i < {0}; i++) sum += i % 2 ? square(i) : {0};
    printf("%d\\n", sum);
    return 0;
}}
"""
# CompilerGym's client gets optgym as its service, so that both sides have one LLVM.
SERVICE = {"service": Path(os.environ["SERVICE"])} if "SERVICE" in os.environ else {}
KINDS = [LookupError, ValueError, TypeError, NotImplementedError, StopIteration, OSError, ZeroDivisionError]


def program(number=5):
    return Benchmark.from_file_contents(f"benchmark://mine-v0/sum{number}.c", SOURCE.format(number).encode())


def make(id="llvm-v0", **arguments):
    return compiler_gym.make(id, **{"benchmark": program(), **SERVICE, **arguments})


def folder():
    return Path(tempfile.mkdtemp())


def plain(value):
    """In a form that prints alike under any NumPy."""
    if isinstance(value, np.ndarray):
        return "array", plain(value.tolist())
    if isinstance(value, (float, np.floating)):
        return round(float(value), 6) + 0.0
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value


def show(*values):
    print(*map(plain, values))


def raises(kind, call, *arguments, **named):
    try:
        call(*arguments, **named)
    except kind:
        print("raises", kind.__name__ if kind in KINDS else "its own error")
    except Exception as error:
        print("raises", repr(error), "in place of", kind.__name__)
    else:
        print("does not raise", kind.__name__)
