"""Finding a project's smallest stock build."""

from __future__ import annotations

import json
from dataclasses import asdict

from catalog import Project
from commands import Failure, output
from measure import loaded_bytes
from toolchains import Variant

# None stands for a build that fails, or fails its test.
Sizes = dict[Variant, int | None]


def stock_size(project: Project, variant: Variant) -> int | None:
    try:
        build = project.configure(variant, None)
        output(build.build, project.folder)
        project.check(build)
    except Failure as failure:
        with (project.folder / "failures.log").open("a") as log:
            print(f"{variant}: {failure}", file=log)
        return None
    return loaded_bytes(project.folder / build.artifact)


def prepare(project: Project, compiler: str | None = None) -> Sizes:
    """Lays the project out, measures its stock builds, and leaves each compiler's best in `commands.json`."""
    project.lay_out()
    variants = [each for each in project.variants() if compiler in (None, each.compiler)]
    sizes = {variant: stock_size(project, variant) for variant in variants}
    commands: dict[str, object] = {"best": smallest(project, sizes).compiler}
    for name in sorted({variant.compiler for variant, size in sizes.items() if size}):
        best = smallest(project, {each: size for each, size in sizes.items() if each.compiler == name})
        build = asdict(project.describe(best, "optgym"))
        commands[name] = {"variant": str(best), "stock": sizes[best], **build, "test": project.test()}
    (project.folder / "commands.json").write_text(json.dumps(commands, indent=2) + "\n")
    return sizes


def smallest(project: Project, sizes: Sizes) -> Variant:
    passing = {variant: size for variant, size in sizes.items() if size}
    if not passing:
        raise Failure(f"no stock build of {project.name} passes; see {project.folder / 'failures.log'}")
    return min(passing, key=passing.__getitem__)


def show(project: Project, sizes: Sizes) -> None:
    best = smallest(project, sizes)
    print(f"## {project.name}, {project.target.name}\n\n| Stock build | Bytes |\n|---|---|")
    for variant, size in sizes.items():
        figure = f"{size:,}" if size else "fails"
        print(f"| {variant} | {f'**{figure}**' if variant == best else figure} |")
    print(f"\nIn {project.folder}:\n")
    for commands in json.loads((project.folder / "commands.json").read_text()).values():
        if isinstance(commands, dict):
            print(f"    # {commands['variant']}")
            for step in filter(commands.get, ["configure", "build", "test"]):
                print(f"    {commands[step].replace('{}', commands['artifact'])}")
    print(flush=True)
