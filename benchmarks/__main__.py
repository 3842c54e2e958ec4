"""Run the library beside its peers, check that the answers agree, and print the ratios.

python -m benchmarks [CONTEST ...] [--memory] [--without PEER ...]
"""

import argparse
import os
import warnings
from functools import partial

import bayesglm as bg
from benchmarks import ard, groups, responses, softmax, speed
from benchmarks.measure import Contest, run

CONTESTS = {
    **speed.CONTESTS,
    "softmax": softmax.softmax,
    "ard": ard.ard,
    **{name: partial(groups.contest, name) for name in groups.MODELS},
    "changing_noise": groups.changing_noise,
    **{name: partial(responses.contest, name) for name in responses.MODELS},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("contests", nargs="*", help=f"any of {', '.join(CONTESTS)}; default all")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    options = parser.parse_args()
    if unknown := set(options.contests) - set(CONTESTS):
        parser.error(f"unknown contest {min(unknown)!r}")
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", bg.BayesGLMWarning)
    kernels = os.environ.get("OPENBLAS_CORETYPE", "unset")
    print(f"{os.cpu_count()} cores, OPENBLAS_CORETYPE={kernels}")
    for name in options.contests or CONTESTS:
        contest = CONTESTS[name]()
        ways = {label: work for label, work in contest.ways.items() if label not in options.without}
        run(name, Contest(ways, contest.agreement), options.memory)


if __name__ == "__main__":
    main()
