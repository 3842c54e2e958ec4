"""Print the tables of docs/benchmarks.md: the library beside its peers, in the same run.

python -m benchmarks [TABLE or JOB ...] [--without PEER ...] [--memory] [--scale 0.1]
"""

import argparse
import os
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial

from benchmarks import dense, groups, mcmc, peers, responses, sizes
from benchmarks.measure import alone_row, contest_row

TABLES = {
    "thin": groups.THIN,
    "groups": groups.GROUPS,
    "responses": {name: partial(responses.contest, name) for name in responses.MODELS},
    "dense": dense.CONTESTS,
    "mcmc": mcmc.CONTESTS,
    "sizes": sizes.CASES,
}


def cells(table, job, options):
    make = partial(TABLES[table][job], options.scale)
    if table == "sizes":
        return alone_row(make)
    try:
        contest = make()
    except peers.Missing as package:
        return job, f"needs {package}", "", ""
    ways = {
        label: work
        for label, work in contest.ways.items()
        if (peer := label.removeprefix("+ ")) not in options.without and peers.installed(peer)
    }
    with redirect_stdout(sys.stderr):  # some peers print their warnings
        return contest_row(replace(contest, ways=ways), options.memory)


def main(arguments=None):
    listed = "\n".join(f"{table}: {' '.join(jobs)}" for table, jobs in TABLES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listed, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="tables or jobs; by default all")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--memory", action="store_true", help="add what our fit allocates")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies simulated sizes")
    options = parser.parse_args(arguments)
    names = set(options.names or TABLES)
    if unknown := names.difference(TABLES, *TABLES.values()):
        parser.error(f"unknown table or job {min(unknown)!r}")

    print(f"{os.cpu_count()} cores")
    for table, jobs in TABLES.items():
        if chosen := [job for job in jobs if names & {table, job}]:
            last = "Peak memory" if table == "sizes" else "Others' times, as multiples of ours"
            print(f"\n{table}\n\n| Model | Route | Our time | {last} |\n|---|---|---|---|")
        for job in chosen:
            print(f"| {' | '.join(cells(table, job, options))} |", flush=True)


if __name__ == "__main__":
    main()
