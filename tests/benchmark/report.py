"""Merges new results with those kept in docs/benchmarks/, and rewrites the page's tables and chart from them all."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from benchmark import chart
from benchmark.results import VERSION, results_folder

Json = dict[str, Any]
Table = dict[str, dict[str, str]]  # by row, then by column

# The order of columns and bars. Other sections follow by name.
FIRST_SECTIONS = ["bolt", "super", "llama"]
CEILINGS = {"read_gbs": "Read, GB/s", "bf16_tflops": "bf16 GEMM, TFLOP/s", "fp32_tflops": "fp32 GEMM, TFLOP/s"}


class ReportError(Exception):
    pass


def read_results(folder: Path) -> dict[str, Json]:
    sections = {}
    for path in folder.glob("*.json"):
        try:
            sections[path.stem] = json.loads(path.read_text())
            version = sections[path.stem]["version"]
        except (ValueError, TypeError, KeyError) as error:
            raise ReportError(f"{path} is no section's results: {error!r}") from error
        if version != VERSION:
            raise ReportError(f"{path} has version {version}, not {VERSION}")
    return sections


def _figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def tables_of(sections: dict[str, Json]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for name, section in sections.items():
        ceilings = section["ceilings"]
        measured = {title: _figure(ceilings[key]) for key, title in CEILINGS.items() if key in ceilings}
        tables.setdefault("ceilings", {})[f"`{name}`"] = {"Device": ceilings["device"], **measured}
        for cell in section["cells"]:
            tables.setdefault(cell["table"], {}).setdefault(cell["row"], {})[cell["column"]] = cell["text"]
        for each in section["comparisons"]:
            tables.setdefault("peers", {})[f"{each['label']}, {each['unit']}"] = {
                "tf-host": _figure(each["ours"]),
                "Peer": _figure(each["theirs"]),
                "Speed": f"{each['speed']:.2f}x",
                "Which peer": each["peer"],
            }
    return tables


def markdown(table: Table) -> str:
    columns = list(dict.fromkeys(column for cells in table.values() for column in cells))
    lines = [" | ".join(["|", *columns]) + " |", "|---" + "|---:" * len(columns) + "|"]
    for row, cells in table.items():
        lines.append("| " + " | ".join([row, *(cells.get(column, "") for column in columns)]) + " |")
    return "\n".join(lines) + "\n"


def with_tables(page: str, tables: dict[str, Table]) -> str:
    """A table that no section gives stays as it is."""
    for name, table in tables.items():
        opening, closing = f"<!-- table {name} -->\n", "<!-- end -->"
        place = re.search(f"{re.escape(opening)}(.*?){closing}", page, re.DOTALL)
        if not place:
            raise ReportError(f"the page has no place for a table: add the lines {opening.strip()} and {closing}")
        page = f"{page[: place.start(1)]}{markdown(table)}\n{page[place.end(1) :]}"
    return page


def merge(new_results: Path, page: Path) -> list[str]:
    """Returns the sections that were new. Nothing is written unless all can be."""
    kept = page.with_suffix("")
    new = read_results(new_results)
    found = read_results(kept) | new
    sections = {name: found[name] for name in [*FIRST_SECTIONS, *sorted(found)] if name in found}
    page.write_text(with_tables(page.read_text(), tables_of(sections)))
    kept.mkdir(exist_ok=True)
    for name, section in new.items():
        (kept / f"{name}.json").write_text(json.dumps(section, indent=1) + "\n")
    if comparisons := [each for section in sections.values() for each in section["comparisons"]]:
        (kept / "chart.svg").write_text(chart.svg(comparisons))
    return sorted(new)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark report", description=__doc__)
    parser.add_argument("build_dir", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, nargs="?", help="the new results; by default, where sections leave them")
    parser.add_argument("--page", type=Path, default=Path(__file__).resolve().parents[2] / "docs/benchmarks.md")
    arguments = parser.parse_args()
    folder = arguments.folder or results_folder(arguments.build_dir)
    try:
        new = merge(folder, arguments.page)
    except (ReportError, OSError) as error:
        parser.exit(1, f"{error}\n")
    print(f"{arguments.page}: new from {folder}: {', '.join(new) or 'nothing'}")


if __name__ == "__main__":
    main()
