"""The targets, and the stock ways of building for each."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from commands import output

LLVM = os.environ.get("LLVM", "19")
SIZE_FLAGS = "-ffunction-sections -fdata-sections -fomit-frame-pointer"
SIZE_FLAGS += " -fno-unwind-tables -fno-asynchronous-unwind-tables"


@dataclass(frozen=True)
class Target:
    name: str
    # What runs a program, before its path.
    runner: str
    # The qemu that can count a program's instructions.
    qemu: str | None
    # What the names of GCC's tools begin with, or None if there is no GCC.
    gcc_prefix: str | None
    suffix: str
    flags: str = ""
    clang_flags: str = ""
    link_flags: str = ""
    lld_flags: str = ""
    # Only for a target with no operating system: the C library's headers, and its archive.
    libc: tuple[str, str] | None = None


PICOLIBC = "/usr/lib/picolibc/riscv64-unknown-elf"
CORTEX_M4 = Target(
    "Cortex-M4",
    runner="qemu-arm",
    qemu="qemu-arm",
    gcc_prefix="arm-none-eabi-",
    suffix=".elf",
    flags="-mcpu=cortex-m4 -mthumb -mfloat-abi=soft",
    clang_flags="--target=thumbv7em-none-eabi -fshort-enums",
    libc=(
        "-isystem /usr/include/newlib/nano -isystem /usr/include/newlib",
        "/usr/lib/arm-none-eabi/newlib/thumb/v7e-m/nofp/libc_nano.a",
    ),
)
RV32 = Target(
    "RV32IMAC",
    runner="qemu-riscv32",
    qemu="qemu-riscv32",
    gcc_prefix="riscv64-unknown-elf-",
    suffix=".elf",
    flags="-march=rv32imac -mabi=ilp32 -msave-restore",
    clang_flags="--target=riscv32-unknown-elf",
    # GNU ld does this unasked.
    lld_flags="-Wl,--relax-gp",
    libc=(f"-isystem {PICOLIBC}/include", f"{PICOLIBC}/lib/rv32imac/ilp32/libc.a"),
)
WASM32 = Target(
    "wasm32",
    runner="node --no-warnings --experimental-wasi-unstable-preview1 support/wasi.mjs",
    qemu=None,
    gcc_prefix=None,
    suffix=".wasm",
    clang_flags="--target=wasm32-wasi",
    link_flags="-Wl,--strip-debug,--compress-relocations",
)
X86_64 = Target(
    "x86-64",
    runner="",
    qemu="qemu-x86_64",
    gcc_prefix="",
    suffix="",
    flags="-fno-pie",
    link_flags="-no-pie -Wl,--as-needed,--build-id=none,--hash-style=gnu",
)


@dataclass(frozen=True)
class Variant:
    """One stock build: a compiler (`clang`, `gcc` or `rustc`), a level (`s` or `z`), and how it links."""

    compiler: str
    level: str
    lto: bool
    # Whether lld merges strings by their tails and, in ELF, folds identical code.
    fold: bool = False

    def __str__(self) -> str:
        return f"{self.compiler} -O{self.level}{', LTO' * self.lto}{', folding' * self.fold}"


@dataclass(frozen=True)
class Toolchain:
    cc: str
    cxx: str
    ar: str
    # For compiling and for linking.
    flags: str
    link_flags: str
    libraries: str


def c_variants(target: Target) -> Iterator[Variant]:
    for level, lto, fold in product("sz", (False, True), (False, True)):
        yield Variant("clang", level, lto, fold)
    if target.gcc_prefix is not None:
        for level, lto in product("sz", (False, True)):
            yield Variant("gcc", level, lto)


def toolchain(target: Target, variant: Variant) -> Toolchain:
    flags = [target.flags, f"-O{variant.level}", "-flto" * variant.lto, SIZE_FLAGS]
    link_flags, libraries = ["-Wl,--gc-sections", target.link_flags], []
    gcc = f"{target.gcc_prefix}gcc"
    if target.libc:
        headers, archive = target.libc
        flags += [headers]
        link_flags += ["-nostdlib -T support/firmware.ld"]
        libraries = [archive, output(f"{gcc} {target.flags} -print-libgcc-file-name").strip()]
    if variant.compiler == "gcc":
        tools = gcc, f"{target.gcc_prefix}g++", f"{gcc}-ar"
    else:
        tools = f"clang-{LLVM}", f"clang++-{LLVM}", f"llvm-ar-{LLVM}"
        flags = [target.clang_flags, *flags]
        link_flags += ["-fuse-ld=lld", target.lld_flags]
        if variant.fold:
            link_flags += ["-Wl,-O2" if target is WASM32 else "-Wl,--icf=safe,-O2"]
    return Toolchain(*tools, words(*flags), words(*link_flags), words(*libraries))


def words(*parts: str) -> str:
    return " ".join(filter(None, parts))
