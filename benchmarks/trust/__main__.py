"""Judge default fits of random small models against nested quadrature.

python -m benchmarks.trust [--fits 3000] [--seed 0] [--jobs 2] [--csv FILE]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.trust import judge, small
from benchmarks.trust.quadrature import Unresolved


def trial(index, seed=0, kinds=tuple(small.KINDS), responses=tuple(small.RESPONSES), **options):
    """One model's verdict; without its errors if the quadrature fails its own check."""
    kind, name, data = small.draw_case(np.random.default_rng([seed, index]), kinds, responses)
    line = {"index": index, "kind": kind, "response": name, "rows": len(data)}
    with threadpool_limits(1):
        results, found = small.fitted(kind, name, data, progress=False, **options)
        try:
            return line | judge.verdict(results, found, *small.truth(kind, name, data, found))
        except Unresolved:
            return line


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=3000)
    parser.add_argument("--kinds", nargs="+", default=list(small.KINDS), choices=small.KINDS)
    parser.add_argument(
        "--responses", nargs="+", default=list(small.RESPONSES), choices=small.RESPONSES
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--csv", help="also write one row per fit to this file")
    options = parser.parse_args()

    work = partial(trial, seed=options.seed, kinds=options.kinds, responses=options.responses)
    done = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for line in pool.map(work, range(options.fits)):
            done.append(line)
            if options.csv and (len(done) % 50 == 0 or len(done) == options.fits):
                pd.DataFrame(done).to_csv(options.csv, index=False)
    lines = pd.DataFrame(done).dropna(subset="method")
    for by in "kind", "response", "method":
        print(judge.report(lines, by).to_string(), end="\n\n")
    print(f"The quadrature failed its own check on {len(done) - len(lines)} more.")


if __name__ == "__main__":
    main()
