"""Results as a Markdown table, JSON and a plot."""

import dataclasses
import json
from pathlib import Path

from .measure import Result

JSON_VERSION = 1
COLUMNS = {"Work": 48, "Heddle": 27, "Peer": 30, "Ratio": 5, "Goal": 12, "Of limit": 8}


def _line(*cells: str) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"


def header() -> str:
    return _line(*COLUMNS) + "\n" + _line(*["---"] * len(COLUMNS))


def table_row(row: Result) -> str:
    goal = "" if row.goal is None else f"{row.goal:.2f}"
    if row.ratio is None:
        return _line(row.work, row.note, row.peer, "", goal, "")
    if row.goal is not None:
        goal += ", met" if row.ratio >= row.goal else ", missed"
    ours, theirs = (f"{x:.{0 if x >= 100 else 1}f} {row.unit}" for x in (row.ours, row.theirs))
    share = "" if row.share is None else f"{row.share:.0%}"
    return _line(row.work, ours, f"{row.peer}: {theirs}", f"{row.ratio:.2f}", goal, share)


def write_json(path: Path, setting: dict[str, object], rows: list[Result]) -> None:
    document = {"version": JSON_VERSION, **setting, "rows": list(map(dataclasses.asdict, rows))}
    path.write_text(json.dumps(document, indent=1) + "\n")


def write_plot(path: Path, title: str, rows: list[Result]) -> None:
    """A bar for each row that has a goal, and a mark at the goal."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.goal is not None]
    figure = Figure(figsize=(10, 1.4 + 0.28 * len(rows)), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    ratios = [row.ratio or 0 for row in rows]
    colours = ["tab:blue" if (row.ratio or 0) >= row.goal else "tab:orange" for row in rows]
    axes.barh(places, ratios, color=colours)
    axes.scatter([row.goal for row in rows], places, marker="|", s=200, color="black", zorder=3)
    for place, row, ratio in zip(places, rows, ratios, strict=True):
        label = f"{ratio:.2f}" if ratio else row.note.partition(":")[0]
        axes.text(max(ratio, row.goal), place, f"  {label}", va="center")
    axes.set_yticks(places, [f"{row.work} / {row.peer}" for row in rows])
    axes.invert_yaxis()
    axes.margins(x=0.2, y=0.01)
    axes.set_xlabel("Ratio to the peer; above 1 favours Heddle. The mark is the goal.")
    figure.suptitle(title)
    figure.savefig(path)
