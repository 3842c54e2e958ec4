"""Judge default fits of random small models against nested quadrature and long NumPyro runs.

python -m benchmarks.trust [--fits 3000] [--long-runs 3] [--seed 0] [--cache DIR] [--csv FILE]
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, product
from multiprocessing import get_context

import pandas as pd

from benchmarks.trust import judge, small


def by_quadrature(pool, options):
    work = partial(small.trial, seed=options.seed, kinds=options.kinds, responses=options.responses)
    large = partial(work, kinds=["large groups"])
    more = range(options.fits // 20 if options.kinds == small.USUAL_KINDS else 0)
    return chain(pool.map(work, range(options.fits)), pool.map(large, more))


def by_long_runs(pool, options):
    # The workers' XLA then compiles each trajectory into one function, three times as fast, and
    # with its older emitters, which take a quarter less time to do so.
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000 "
        "--xla_cpu_use_fusion_emitters=false " + os.environ.get("XLA_FLAGS", "")
    )
    from benchmarks.trust import long_runs

    cases = product(options.templates or long_runs.TEMPLATES, range(options.long_runs))
    work = partial(long_runs.trial, seed=options.seed, cache=options.cache)
    return pool.map(work, *zip(*cases, strict=True), chunksize=options.long_runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=3000, help="judged by quadrature")
    parser.add_argument("--kinds", nargs="+", default=small.USUAL_KINDS, choices=small.KINDS)
    parser.add_argument(
        "--responses", nargs="+", default=list(small.RESPONSES), choices=small.RESPONSES
    )
    parser.add_argument("--long-runs", type=int, default=3, help="for each template")
    parser.add_argument("--templates", nargs="+", help="names from templates.py")
    parser.add_argument("--cache", help="a folder that keeps the long runs for the next time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--csv", help="also write one row per fit to this file")
    options = parser.parse_args()

    done = []
    for count, trials, truth, tables in [
        (options.fits, by_quadrature, "quadrature", ["kind", "response", "method"]),
        (options.long_runs, by_long_runs, "long run", ["template", "method"]),
    ]:
        if not count:
            continue
        start = len(done)
        with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
            for line in trials(pool, options):
                done.append(line)
                if options.csv and len(done) % 50 == 0:
                    pd.DataFrame(done).to_csv(options.csv, index=False)
        if options.csv:
            pd.DataFrame(done).to_csv(options.csv, index=False)
        lines = pd.DataFrame(done[start:]).dropna(subset="method")
        for by in tables:
            print(judge.report(lines, by).to_string(), end="\n\n")
        print(f"The {truth} failed its own check on {len(done) - start - len(lines)} more.\n")


if __name__ == "__main__":
    main()
