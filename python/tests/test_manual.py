"""The tutorials print what they show, and the manual's links lead somewhere."""

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, ROOT

import optgym

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
EXAMPLES = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/examples"
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
END = "-- the end of a block --"

# The examples are built already, so `cargo run --example NAME -- ARGUMENTS` only has to start one.
CARGO = f"""cargo() {{
    [ "$1 $2 $4" = "run --example --" ] && {shlex.quote(str(EXAMPLES))}/"$3" "${{@:5}}"
}}"""


def run(blocks, folder):
    """What each block prints. A page's shell blocks share one shell, and its Python blocks one program."""
    runners = {
        "sh": (["bash", "-euo", "pipefail", "-c"], CARGO, f"echo '{END}'"),
        "python": ([sys.executable, "-c"], "", f"print('{END}')"),
    }
    path = os.pathsep.join([str(Path(COMMAND).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    # An outer `make test` must not pass its flags on to a tutorial's make.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    variables.update(PATH=path, OPTGYM_CACHE=str(folder / "cache"))
    printed = {}
    for language in dict.fromkeys(kind for kind, _ in blocks if kind in runners):
        command, prelude, end = runners[language]
        own = {at: code for at, (kind, code) in enumerate(blocks) if kind == language}
        script = "\n".join([prelude, *(code + end for code in own.values())])
        output = subprocess.check_output(
            [*command, script], cwd=folder, env=variables, text=True, timeout=600
        )
        printed.update(zip(own, output.split(END + "\n")[:-1], strict=True))
    return printed


def shows(shown, printed, *, same_numbers=True):
    """Whether `printed` is `shown`, apart from spacing. `...` stands for anything."""

    def plain(text):
        return " ".join((text if same_numbers else re.sub(r"-?\d+([.,]\d+)*", "0", text)).split())

    pattern = ".*".join(re.escape(plain(part)) for part in shown.split("..."))
    return re.fullmatch(pattern, plain(printed)) is not None


def has_the_manuals_toolchain():
    """Another LLVM, or other system headers, give other numbers."""
    with optgym.make("llvm-v0") as env:
        return env.compiler_version.startswith("19.1.7 x86_64") and platform.libc_ver()[1] == "2.36"


def test_output_is_compared_with_what_is_shown():
    assert shows("took ... s\nbest 7", "took 1.5 s\n  best   7\n")
    assert not shows("best 7", "best 71")
    assert shows("best 7", "best 71", same_numbers=False)
    assert not shows("validated yes", "validated no", same_numbers=False)


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.long] * (page.stem == "train-a-policy")) for page in TUTORIALS],
    ids=lambda page: page.stem,
)
def test_a_tutorial_prints_what_it_shows(page, tmp_path):
    blocks = BLOCK.findall(page.read_text())
    for name in ("cli", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    printed, same_numbers = run(blocks, tmp_path), has_the_manuals_toolchain()
    outputs = [(shown, printed[at - 1]) for at, (kind, shown) in enumerate(blocks) if kind == "text"]
    assert outputs
    for shown, output in outputs:
        assert shows(shown, output, same_numbers=same_numbers), f"shown:\n{shown}\nprinted:\n{output}"

    # Rust is quoted from the examples, which the commands run.
    sources = " ".join(" ".join(path.read_text() for path in ROOT.glob("examples/*.rs")).split())
    for kind, code in blocks:
        assert kind in ("sh", "python", "text", "rust")
        assert kind != "rust" or " ".join(code.split()) in sources, code


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_paths_resolve():
    folders = "benchmarks|cli|client|docs|examples|fuzz|proto|python|scripts|service"
    broken = []
    for page in PAGES:
        text = page.read_text()
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
        paths = re.findall(rf"(?<=[\s`])(?:{folders})/[\w./-]*[\w/]", text)
        broken += [f"{page.name}: {path}" for path in paths if not (ROOT / path).exists()]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT)})" not in readme] == []
