"""Print the tables of docs/benchmarks.md: the library beside its peers, in the same run.

python -m benchmarks [TABLE or JOB ...] [--cap SECONDS] [--without PEER or JOB ...] [--scale 0.1]
"""

import argparse
import os
import sys
import traceback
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
# The README's table.
HEADLINE = ("wells", "logistic", "loans", "pricing", "schools", "customers", "panel")
OTHERS = "Others' times, as multiples of ours"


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
        return contest_row(replace(contest, ways=ways), options.memory, options.cap)


def show(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def begin(table, *heads):
    print(f"\n{table}\n")
    show(*heads)
    print("|---" * len(heads) + "|")


def main(arguments=None):
    listed = "\n".join(f"{table}: {' '.join(jobs)}" for table, jobs in TABLES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listed, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="tables, jobs or headline; by default all")
    parser.add_argument("--cap", type=float, default=0, help="seconds before a peer is stopped")
    parser.add_argument("--without", nargs="+", default=[], metavar="NAME", help="peers or jobs")
    parser.add_argument("--memory", action="store_true", help="add what our fit allocates")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies simulated sizes")
    options = parser.parse_args(arguments)
    names = set(options.names or TABLES)
    if "headline" in names:
        names = names.union(HEADLINE) - {"headline"}
    if unknown := names.difference(TABLES, *TABLES.values()):
        parser.error(f"unknown table or job {min(unknown)!r}")

    print(f"{os.cpu_count()} cores")
    rows, failed = {}, []
    for table, jobs in TABLES.items():
        if chosen := [job for job in jobs if names & {table, job} and job not in options.without]:
            begin(
                table, "Model", "Route", "Our time", "Peak memory" if table == "sizes" else OTHERS
            )
        for job in chosen:
            try:
                rows[job] = cells(table, job, options)
                show(*rows[job])
            except Exception:  # one job must not cost the rest of a long run
                traceback.print_exc()
                failed.append(job)
    if rows.keys() >= set(HEADLINE):
        begin("headline", "Model", "Full posterior in", OTHERS)
        for about, route, seconds, others in map(rows.get, HEADLINE):
            show(about, seconds + "".join(route.partition(",")[1:]), others)
    if failed:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
