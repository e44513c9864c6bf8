"""Where the tests find the rest of the checkout."""

import importlib
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BENCHMARKS, EXAMPLES, PROGRAMS = ROOT / "benchmarks", ROOT / "examples", ROOT / "build/bin"


def example(name):
    """Imports it. As when it is run, it can import the others."""
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return importlib.import_module(name)
