"""Rerun the experiments, and rewrite the manual's tables from their results.

With no name, it runs every part that has not finished, so a run that was stopped goes on. A name is
a section of docs/results.md, such as `many-tasks`, or one function, such as `tables.guard`.
"""

import argparse
import shutil
import subprocess
import sys
import time

from experiments import manual, versions
from experiments.paths import CACHE, ROOT
from experiments.sections import PARTS, SECTIONS

FINISHED = CACHE / "finished"


def run(part: str) -> None:
    """In a process of its own, so that its times and its memory owe nothing to the part before."""
    module, function = part.split(".")
    started = time.perf_counter()
    call = f"from experiments.{module} import {function}; {function}()"
    if subprocess.run([sys.executable, "-c", call], cwd=ROOT).returncode:
        sys.exit(f"{part} failed. Once that is mended, the same command goes on from there.")
    FINISHED.mkdir(parents=True, exist_ok=True)
    (FINISHED / part).touch()
    print(f"{part} took {time.perf_counter() - started:.0f} s.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in [*SECTIONS, *PARTS]]:
        parser.error(f"There is no {unknown[0]!r}. The sections are {', '.join(SECTIONS)}.")

    if names:
        for name in names:
            for part in SECTIONS.get(name, [name]):
                run(part)
    else:
        versions.record()
        for part in PARTS:
            if not (FINISHED / part).exists():
                run(part)
        shutil.rmtree(CACHE)  # so that the next run starts from nothing
    manual.rewrite()


if __name__ == "__main__":
    main()
