"""Runs `ktrial explore` on each bug and on its fix, and prints a table in Markdown.

Flags after `--` go to `explore`. KTRIAL_BIN names the program; the default is a debug build.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path

from cases import BUGS, MISTAKES, Case, Side
from harness import REPOSITORY, builds
from newest import NEWEST

# What each name on the command line stands for.
NAMES = {"bugs": BUGS, "mistakes": MISTAKES, "newest": NEWEST} | {
    case.name: (case,) for case in BUGS + MISTAKES + NEWEST
}
HEADINGS = ("Case", "Release", "Result", "Fault", "Runs", "Seconds", "CPU seconds")


@dataclass(frozen=True)
class Measurement:
    result: str
    fault: str
    # As `explore` counts them, up to the first that broke the promise.
    runs: int
    # Until `explore` exits, so that it includes shrinking and replaying a finding.
    seconds: float
    cpu_seconds: float


def measure(command: builds.Command, stem: Path) -> Measurement:
    """Leaves the report, the page, any failing schedule and the printed text beside `stem`."""
    report, page, schedule, log = (
        Path(f"{stem}.{suffix}") for suffix in ("json", "html", "schedule.json", "log")
    )
    for stale in (report, page, schedule):
        stale.unlink(missing_ok=True)
    ktrial = os.environ.get("KTRIAL_BIN") or builds.rust("ktrial")
    explore = [ktrial, "explore", "--json", report, "--html", page, "--save", schedule, *command]
    began, cpu_before = time.monotonic(), children_cpu_seconds()
    with log.open("w") as output:
        subprocess.run(explore, stdout=output, stderr=subprocess.STDOUT, check=False)
    seconds, cpu_seconds = time.monotonic() - began, children_cpu_seconds() - cpu_before
    if not report.exists():
        sys.exit(f"explore wrote no report:\n{log.read_text()}")
    return Measurement(*summarize(report), round(seconds, 1), round(cpu_seconds, 1))


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def summarize(path: Path) -> tuple[str, str, int]:
    """The result, the fault that led to it, and how many runs that took."""
    report = json.loads(path.read_text())
    results = [run["result"] for run in report["runs"]]
    if report["failures"]:
        failure = report["failures"][0]
        findings = failure["verdict"]["findings"]
        kinds = sorted({it["kind"] for it in findings if it["severity"] == "violation"})
        runs = results.index("broken") + 1 if "broken" in results else 0
        return ", ".join(kinds), failure["fault"], runs
    result = report["outcome"]
    if report["warnings"]:
        result += f" (warns of {', '.join(it['kind'] for it in report['warnings'])})"
    return result, ", ".join(it["fault"] for it in report["inconclusive"]), len(results)


def runs_at_random(command: builds.Command, stem: Path) -> str:
    """The mean number of runs to a finding, over every order of the same faults."""
    measure(["--keep-going", *command], stem)
    results = [run["result"] for run in json.loads(Path(f"{stem}.json").read_text())["runs"]]
    broken = results.count("broken")
    if not broken:
        return ""
    return f"{(len(results) + 1) / (broken + 1):.0f} ({broken} of {len(results)} break it)"


def explore_arguments(case: Case, side: Side, flags: list[str]) -> builds.Command:
    records = [] if "--records" in flags else ["--records", "orders:6"]
    return [*records, *case.flags, *flags, "--", *side.command()]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/bugs/run", description=__doc__, epilog=f"Names: {', '.join(NAMES)}."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the default is bugs")
    parser.add_argument("--side", choices=("buggy", "fixed"), help="runs only this one of the two")
    parser.add_argument(
        "--baseline",
        action="store_true",
        help="also tries every fault on each bug, to tell how many runs a random order would take",
    )
    parser.add_argument(
        "--commands", action="store_true", help="installs the workers, and prints their commands"
    )
    parser.add_argument(
        "--reports",
        type=Path,
        default=REPOSITORY / "target" / "bugs",
        metavar="DIR",
        help="where to keep what explore writes; the default is target/bugs",
    )
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options, flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(NAMES)}")

    cases = [case for name in options.names for case in NAMES[name]] or BUGS
    # Everything is installed first, so that no installer writes into the table.
    trials = [
        (case, which, side, explore_arguments(case, side, flags))
        for case in cases
        for which, side in (("buggy", case.buggy), ("fixed", case.fixed))
        if side and options.side in (None, which)
    ]
    if options.commands:
        for *_, arguments in trials:
            print(shlex.join(["ktrial", "explore", *map(str, arguments)]))
        return
    options.reports.mkdir(parents=True, exist_ok=True)
    headings = (*HEADINGS, "Runs at random") if options.baseline else HEADINGS
    print_row(*headings)
    print_row(*["---"] * len(headings))
    for case, which, side, arguments in trials:
        stem = options.reports / f"{case.name}-{which}"
        cells = [case.name, side.label, *astuple(measure(arguments, stem))]
        if options.baseline and which == "buggy":
            cells.append(runs_at_random(arguments, Path(f"{stem}-every-fault")))
        print_row(*cells)


if __name__ == "__main__":
    main()
