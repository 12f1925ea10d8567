#!/usr/bin/env python3
"""Prints a Markdown table of our rows beside the fastest peer's, and holds them to targets.tsv.

Exits with 1 if one of our results is wrong, or a target that a peer's rows cover is not met.
"""

import argparse
import math
import statistics
import sys
from pathlib import Path

from rows import Row, read_times, size_text


def read_targets() -> dict[Row, float]:
    lines = Path(__file__).with_name("targets.tsv").read_text().splitlines()[1:]
    return {Row.parse(words): float(words[4]) for words in map(str.split, lines)}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(our_file: Path, peer_files: list[Path]) -> bool:
    ours = read_times(our_file)
    peers = {path.stem: read_times(path) for path in peer_files}
    targets = read_targets()
    ratios = {}
    print("| Memory | Case | Ranks | Size | Opaline, µs | Fastest peer, µs | Ratio | Target |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    covered = [row for row in targets if any(row in times for times in peers.values())]
    for row in dict.fromkeys([*ours, *covered]):
        time = ours.get(row, math.inf)
        best, peer = min(
            ((times.get(row, math.inf), name) for name, times in peers.items()),
            default=(math.inf, ""),
        )
        cells = [row.memory, row.case, str(row.ranks), size_text(row.size)]
        cells.append(figure(time) if time < math.inf else "wrong" if row in ours else "missing")
        cells += [f"{figure(best)} ({peer})", figure(best / time)] if best < math.inf else ["", ""]
        if best < math.inf and row in targets:
            ratios[row] = best / time
            cells.append(f"{targets[row]:g}" + ("" if ratios[row] >= targets[row] else ", short"))
        else:
            cells.append("")
        print(f"| {' | '.join(cells)} |")
    met = sum(ratio >= targets[row] for row, ratio in ratios.items())
    if ratios:
        mean = statistics.geometric_mean(ratios.values()) if all(ratios.values()) else 0
        print(
            f"\n{met} of {len(ratios)} targets met. The ratios have a geometric mean of "
            f"{figure(mean)}, and the lowest is {figure(min(ratios.values()))}."
        )
    return bool(ours) and met == len(ratios) and math.inf not in ours.values()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="a file of rows")
    parser.add_argument("peers", type=Path, nargs="*", help="one file a peer, named after it")
    options = parser.parse_args()
    return 0 if compare(options.ours, options.peers) else 1


if __name__ == "__main__":
    sys.exit(main())
