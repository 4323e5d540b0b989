"""Tuning a build from Python. The command's own tests cover the kinds of build."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT

import optgym

BUILD = ["make", "-B", "CC=optgym cc arm-none-eabi-gcc"]


def size(path):
    return sum(map(int, subprocess.check_output(["size", path], text=True).splitlines()[1].split()[:2]))


def test_a_build_is_tuned_in_another_folder(firmware):
    test, seen = "qemu-arm {} | cmp - expected.txt", []
    settings = {"steps": 12, "exclude": "board.c", "report": "page.html", "progress": seen.append}
    result = optgym.tune(BUILD, artifact="app.elf", test=test, cwd=firmware, **settings)
    assert result.validated and result.best == size(firmware / "app.elf") < result.stock
    assert Path(result.recipe).parent == firmware and (firmware / "page.html").exists()
    assert seen[-1].best == result.best and seen[-1].saving == pytest.approx(result.saving)
    assert result.notices == ["left alone: board.c: it is excluded"]


def test_an_exception_ends_the_search_and_carries_its_best(firmware):
    def stop(progress):
        if progress.saving > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        optgym.tune(BUILD, "app.elf", seconds=600, cwd=firmware, progress=stop)
    result = caught.value.result
    assert result.fields["stopped"] == "interrupted"
    assert result.best == size(firmware / "app.elf") < result.stock


def test_a_build_that_records_nothing_is_an_error(firmware):
    with pytest.raises(optgym.errors.InvalidArgumentError, match="recorded nothing"):
        optgym.tune("make -B", "app.elf", cwd=firmware)


@pytest.mark.long
def test_a_build_is_tuned_for_speed(firmware):
    hot = shutil.copytree(ROOT / "cli/tests/data/hot", firmware / "hot")
    # LTO removes `mix`, and the workload is slow with it.
    run = "{} 3000 && if nm {} | grep -qw mix; then sleep 0.05; fi"
    build = "optgym cc gcc -O2 -c main.c kernels.c && optgym cc gcc -O2 main.o kernels.o -o app"
    result = optgym.tune(["sh", "-c", build], "app", objective="speed", run=run, steps=12, cwd=hot)
    assert result.validated and result.best < result.stock and result.fields["interval"][0] > 1
