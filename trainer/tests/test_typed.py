"""`make lint` has mypy read each Python source file of the repository, and only once."""

import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="git says which files are the repository's")
def test_mypy_covers_every_source_file_once():
    covered = [ROOT / "bench/baseline"]  # by `make lint-bench`
    for project in [ROOT / "trainer", ROOT / "python"]:
        patterns = tomllib.loads((project / "pyproject.toml").read_text())["tool"]["mypy"]["files"]
        covered += [path.resolve() for pattern in patterns for path in project.glob(pattern)]
    names = subprocess.check_output(["git", "ls-files", "*.py"], cwd=ROOT, text=True).splitlines()
    sources = [
        path
        for path in map(Path, names)
        if not path.name.startswith("test_") and not {"tests", "testdata"}.intersection(path.parts)
    ]
    times = {str(path): sum(map((ROOT / path).resolve().is_relative_to, covered)) for path in sources}
    assert {name: count for name, count in times.items() if count != 1} == {}
