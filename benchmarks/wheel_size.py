"""The size of the newest wheel in dist/."""

from collections.abc import Iterator
from pathlib import Path

from harness.measure import Result

LIMIT_MB = 55


def run(is_dry: bool) -> Iterator[Result]:
    row = Result("Wheel size", "limit", 1, "MB")
    wheels = [path.stat() for path in (Path(__file__).resolve().parents[1] / "dist").glob("*.whl")]
    if not wheels:
        yield row.skipped("run `make wheel`")
        return
    yield row.measured(max(wheels, key=lambda stat: stat.st_mtime).st_size / 1e6, LIMIT_MB)
