"""Says where the installed package keeps its C headers, its libraries and its CMake package."""

import argparse
from pathlib import Path

from . import __version__

_FOLDERS = {
    "--cmake-dir": ("lib/cmake/Heddle", "the CMake package, for -DHeddle_DIR"),
    "--include-dir": ("include", "the C headers, for -I"),
    "--lib-dir": ("lib", "the libraries, for -L"),
}


def _main() -> None:
    parser = argparse.ArgumentParser("python -m heddle", description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--version", action="version", version=__version__)
    for flag, (folder, meaning) in _FOLDERS.items():
        choice.add_argument(flag, dest="folder", action="store_const", const=folder, help=meaning)
    path = Path(__file__).parent / parser.parse_args().folder
    if not path.is_dir():
        raise SystemExit(
            f"error: there is no {path}, as this Heddle was not installed from a wheel; "
            "`cmake --install build --prefix FOLDER` gives the same files"
        )
    print(path)


if __name__ == "__main__":
    _main()
