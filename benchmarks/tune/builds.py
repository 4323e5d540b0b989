"""The build systems. Each writes a variant's flags into a project's folder, and says how to build it."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from toolchains import Target, Variant, toolchain, words


@dataclass(frozen=True)
class Build:
    artifact: str
    # Builds everything again.
    build: str
    # Is run once, before the first build.
    configure: str = ""


# The last argument is the optgym that the compilers go through, or None for the compilers alone.
BuildSystem = Callable[[Path, Target, Variant, str | None], Build]


def setting(variable: str, compiler: str, optgym: str | None) -> str:
    wrapper = {"CC": "cc", "CXX": "c++"}[variable]
    return f'{variable}="{optgym} {wrapper} {compiler}"' if optgym else f"{variable}={compiler}"


def make(folder: Path, target: Target, variant: Variant, optgym: str | None) -> Build:
    tools, artifact = toolchain(target, variant), f"build/app{target.suffix}"
    config = f"{variant.compiler}.mk"
    (folder / config).write_text(
        f"ARTIFACT = {artifact}\n"
        f"SUPPORT = support/print.c{' support/start.c' * bool(target.libc)}\n"
        f"AR = {tools.ar}\n"
        f"FLAGS = {tools.flags}\n"
        f"LDFLAGS = {tools.link_flags}\n"
        f"LDLIBS += {tools.libraries}\n"
    )
    cxx = setting("CXX", tools.cxx, optgym) if any(folder.glob("*.cpp")) else ""
    return Build(artifact, words(f"make -B CONFIG={config}", setting("CC", tools.cc, optgym), cxx))


def cmake(folder: Path, target: Target, variant: Variant, optgym: str | None) -> Build:
    tools, out = toolchain(target, variant), f"build/{variant.compiler}"
    config = f"{variant.compiler}.cmake"
    link_flags = tools.link_flags.replace("support/", "${CMAKE_CURRENT_LIST_DIR}/support/")
    (folder / config).write_text(
        "set(CMAKE_SYSTEM_NAME Generic)\n"
        "set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\n"
        f"find_program(CMAKE_AR {tools.ar})\n"
        f"find_program(CMAKE_RANLIB {tools.ar.replace('-ar', '-ranlib')})\n"
        f'set(CMAKE_C_FLAGS_INIT "{tools.flags}")\n'
        f'set(CMAKE_EXE_LINKER_FLAGS_INIT "{link_flags}")\n'
        f'set(CMAKE_C_STANDARD_LIBRARIES "{tools.libraries}")\n'
    )
    return Build(
        f"{out}/app{target.suffix}",
        f"cmake --build {out} --clean-first",
        f"rm -rf {out} && {setting('CC', tools.cc, optgym)} cmake -B {out} -G Ninja --toolchain {config}",
    )


def meson(folder: Path, target: Target, variant: Variant, optgym: str | None) -> Build:
    tools, out = toolchain(target, variant), f"build/{variant.compiler}"
    config = f"{variant.compiler}.ini"
    (folder / config).write_text(
        f"[binaries]\nar = '{tools.ar}'\n"
        f"[built-in options]\nc_args = {tools.flags.split()}\n"
        f"c_link_args = {words(tools.flags, tools.link_flags).split()}\n"
    )
    return Build(
        f"{out}/app",
        shlex.join(["sh", "-c", f"ninja -C {out} -t clean && ninja -C {out}"]),
        f"rm -rf {out} && {setting('CC', tools.cc, optgym)} meson setup {out} --native-file {config}",
    )


def cargo(folder: Path, target: Target, variant: Variant, optgym: str | None) -> Build:
    manifest = folder / "Cargo.toml"
    package = manifest.read_text().partition("\n[workspace]\n")[0]
    manifest.write_text(
        f'{package}\n[workspace]\n\n[profile.release]\nopt-level = "{variant.level}"\n'
        f'lto = {str(variant.lto).lower()}\ncodegen-units = 1\npanic = "abort"\nstrip = true\n'
    )
    return Build(
        f"target/release/{folder.name}",
        "cargo build --release --locked",
        "rm -rf target && cargo fetch --locked",
    )
