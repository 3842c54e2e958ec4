"""Do mangled formulas and damaged files give anything but the library's own errors?

python -m benchmarks.fuzz formulas [--cases 5000] [--first 0] [--seconds 10]
python -m benchmarks.fuzz files --case 17    # one case, with any traceback

A case's number is its seed. What is accepted is also used: a formula is fitted if that is quick,
and a file is summarised and predicts, unless it is an edited one of format 1.
"""

import argparse
import copy
import io
import json
import re
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import bayesglm as bg
from benchmarks.awkward import TERMS, pick
from benchmarks.capped import capped, report
from tests.storage import frozen_models

FAULTS = "out of time", "failed"
RESPONSES = {
    **dict.fromkeys(["y", "log(k + 1)", "I(y^2)", "`a b`", "Q('a b')"], "gaussian"),
    **dict.fromkeys(["censored(y, lower=0)", "interval(y, y + u)"], "gaussian"),
    **dict.fromkeys(["cbind(k, t)", "k + t", "flag", "I(g == 'a')"], "binomial"),
    **dict.fromkeys(["Surv(u, flag)", "Surv(u / 2, u, k > 0)"], "weibull"),
    "truncated(t, lower=1)": "poisson",
    "C(g, levels=['a', 'b', 'c'])": "ordinal",
}
ALL_TERMS = (
    *TERMS,
    *("u", "g", "flag", "0", ". - h - day", "g:u", "g / u", "(u + v + g)^2", "offset(log(u))"),
    *("C(g, Treatment('b'))", "C(t, Poly)", "C(g, contrast=[[1], [0], [-1]])", "relevel(g, ref=2)"),
    *("factor(k, levels=c(0, 1, 2))", "ifelse(u > 3, v, 0)", "pmin(u, 3)", "round(u, digits=1)"),
    *("np.log1p(u)", "g.str.upper()", "day.dt.month", "pd.cut(u, [0, 3, 99])", "ar1(day)"),
    *("cr(u, df=4, constraints='center')", "cc(t, df=3, lower_bound=1, upper_bound=13)"),
    *("bs(u, knots=[3, 4], degree=2)", "ns(u, knots=c(3, 4), Boundary.knots=c(0, 20))"),
    *("te(cr(u, df=3), cr(v, df=3))", "ti(u, t, k=(3, 4), period=(None, 12))", "(0 + g | h)"),
    *("gp(u, v, kernel='matern32', length_scale=[1, 2], amplitude=1, k=9)", "center(u):g"),
    *("gp(u, domain=(0, 20), by=g, k=5)", "rbf(u, centers=[2, 4], width=1)", "(1 | g:h)"),
    *("poly(u, degree=2, raw=TRUE)", "standardize(u, ddof=1)", "scale(u, center=2, scale=FALSE)"),
)
VALUES = (
    *("0", "1", "2", "-1", "0.5", "1e308", "1e-320", "1e999", "99999999999999999999", "3000"),
    *("None", "True", "NULL", "np.nan", "''", "'a'", "b'a'", "[]", "()", "{}", "[[1]]", "[1, 1]"),
    *("(2, 1)", "[None]", "['a', 1]", "{1: 2}", "c()", "np", "log", "Sum", "...", "1j"),
    *("u", "g", "1e9", "1e-9", "[0, 1e308]", "(0, 0)"),
)
VARIABLES = (
    *("u", "v", "g", "h", "t", "k", "y", "flag", "day", "one", "`a b`", "I(-u)", "I(0 * u)"),
    *("I(u * 1e300)", "I(u * 1e-300)", "I(u + 1e17)", "I(u * 1j)", "I(u > 99)", "I(day - day)"),
    *("cbind(u, v)", "C(g)", "C(u)", "s(u)", "poly(u, 2)", "pd.cut(u, 3)", "g.str.split()"),
    *("I(u * 1e120)", "I(u * 1e-120)"),
)
SYMBOLS = (*"+-*/:^~|&%@<>=,.()[]{}'\"`\\#$!;\n\0é²٣\ud800", "**", "||", "==", "%in%", " lambda ")
LEAVES = None, True, 0, 1, -1, 2, 10**9, 10**30, 0.5, 1e308, "", "x", [], {}, [0], [[]], {"is": 0}
FORMAT_1 = Path(__file__).parents[1] / "tests/storage/fixtures/format-1/every-tag"
# With the files of format 1, which are saved again, these hold the records of format 2.
NEWER_MODELS = (
    ("y ~ u + (u | g)", "gaussian", "auto"),
    ("y ~ ar1(day) + g * u", bg.families.Gaussian(sigma=1), "auto"),
    ("y ~ te(u, v, k=3)", bg.families.Gaussian(sigma=1), "auto"),
    ("t ~ (1 | h)", "poisson", "ep"),
    ("Surv(u, flag) ~ v", "weibull", "laplace"),
    ("k ~ v", "ordinal", "laplace"),
    ("k ~ v", "hurdle_poisson", "laplace"),
)


@cache
def rows():
    """A column of each type."""
    rng, n = np.random.default_rng(0), 40
    columns = {name: rng.normal(size=n) for name in ("y", "v", "a b")}
    columns |= {"u": rng.gamma(4, size=n), "k": rng.integers(0, 3, n), "t": rng.integers(1, 13, n)}
    columns |= {"g": rng.choice(list("abc"), n), "h": rng.choice(list("pqrst"), n), "one": 1.0}
    days = pd.Timestamp("2024-01-25") + pd.to_timedelta(rng.integers(0, 9, n), "D")
    return pd.DataFrame(columns | {"flag": rng.random(n) < 0.6, "day": days})


def draw_formula(number):
    """A sound formula after a few slips, and its family."""
    rng = np.random.default_rng(number)
    response = pick(rng, *RESPONSES) if rng.random() < 0.3 else "y"
    right = pick(rng, *ALL_TERMS)
    for _ in range(pick(rng, 0, 0, 1, 2)):
        right += f" {pick(rng, *'+++++:*-/')} {pick(rng, *ALL_TERMS)}"
    formula = f"{response} ~ {right}"
    for _ in range(pick(rng, 1, 1, 1, 1, 2, 4)):
        formula = slipped(formula, rng)
    return formula, RESPONSES[response]


def slipped(formula, rng):
    """With one piece replaced. Most slips keep the syntax, and reach the code behind the parser."""
    start, stop = sorted(rng.integers(len(formula) + 1, size=2))
    pattern, choices = pick(
        rng,
        *2 * [(r"(?<![~\w'] )(?<![\w'])[uvgthk](?![\w'=])|(?<=~ )[uvg]\b", VARIABLES)],
        *2 * [(r"(?<!\w)\d+|'\w+'|TRUE|FALSE|\[[^][]*\]", VALUES)],
        (r"[\w.]+(?=\()|\w+(?==)", re.findall(r"([\w.]+)[(=]", " ".join(ALL_TERMS))),
        (r"\w+|.", ["", *SYMBOLS, *VALUES, formula[start:stop] * pick(rng, 1, 40, 2000)]),
    )
    if not (found := list(re.finditer(pattern, formula))):
        return formula
    start, stop = pick(rng, *found).span()
    return formula[:start] + pick(rng, *choices) + formula[stop:]


def try_formula(number):
    """Build the model, and use it. A warning that is not the library's counts as an error."""
    formula, family = draw_formula(number)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", bg.BayesGLMWarning)
        model = bg.glm(formula, rows(), family)
        model.prior_summary()
        if family != "gaussian" or model.prior.joint.size > 30 or len(model.prior.hypers) > 1:
            return "built", ""
        use(model.fit("laplace" if model.family.limited else "auto"), rows().head(3))
    return "fitted", ""


def use(results, new, **vectors):
    """Do what most users do first."""
    results.summary().as_text()
    results.sample(2)
    results.get_prediction(new, **vectors).summary_frame()


@cache
def sound_file(source, again):
    """The bytes of a file of format 1, as it is or saved `again`, or of a newer model's file."""
    if isinstance(source, Path):
        results = bg.load(source, frozen_models.OWN)
        new = frozen_models.new_rows(results)
        if not again:
            return source.read_bytes(), *new
    else:
        results, new = bg.glm(source[0], rows(), source[1]).fit(source[2]), (rows().head(3), {})
    with tempfile.TemporaryDirectory() as folder:
        results.save(Path(folder, "sound"))
        return Path(folder, "sound").read_bytes(), *new


def damaged(content, how, rng):
    """A file cut short, with bytes changed, or unpacked, edited and packed again."""
    if how == "cut":
        return content[: rng.integers(len(content))]
    if how == "bytes":  # half of the time in the directory, which no checksum covers
        return scrambled(content, pick(rng, 0, content.index(b"PK\x01\x02")), len(content), rng)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = pick(rng, *(name for name in members if name.endswith(".npy")))
    if how == "header":
        members[name] = scrambled(members[name], 0, 80, rng)
    elif how == "array":
        np.save(out := io.BytesIO(), edited_array(np.load(io.BytesIO(members[name])), rng))
        members[name] = out.getvalue()
    else:
        members["results.json"] = json.dumps(edited_json(json.loads(members["results.json"]), rng))
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return out.getvalue()


def scrambled(content, start, stop, rng):
    """With a few random bytes in a stretch."""
    changed = np.frombuffer(content, np.uint8).copy()
    changed[rng.integers(start, stop, pick(rng, 1, 1, 8))] = rng.integers(256)
    return changed.tobytes()


def edited_array(array, rng):
    """With another shape or type, or one wild entry."""
    wild = array.copy()
    if wild.size and wild.dtype.kind in "if":
        extremes = (np.nan, np.inf, 1e308) if wild.dtype.kind == "f" else [np.iinfo(wild.dtype).max]
        wild.flat[rng.integers(wild.size)] = pick(rng, 0, -1, *extremes)
    array = np.atleast_1d(array)
    shapes = array[1:], array[:0], array[None], array.T, np.concatenate([array, array])
    kind = pick(rng, bool, np.int8, float, complex, "U3", "M8[s]")
    return pick(rng, wild, wild, pick(rng, *shapes), np.zeros(array.shape, kind))


def edited_json(document, rng):
    """With one node left out, or replaced by a stray value or by another node."""

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    found = list(places(document))
    (parent, key), (other, at) = pick(rng, *found), pick(rng, *found)
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = pick(rng, pick(rng, *LEAVES), copy.deepcopy(other[at]))
    return document


def try_file(number):
    """Load the file, and use it. NumPy may warn of the numbers in it, which are false."""
    rng = np.random.default_rng(number)
    source = pick(rng, *sorted(FORMAT_1.glob("*.bglm")), *2 * NEWER_MODELS)
    again = source in NEWER_MODELS or pick(rng, False, True)
    how = pick(rng, "cut", "bytes", "header", *3 * ["array"], *6 * ["document"])
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        content, new, vectors = sound_file(source, again)
        Path(folder, "damaged").write_bytes(damaged(content, how, rng))
        results = bg.load(Path(folder, "damaged"), frozen_models.OWN)
        # Format 1 has no list of checksums, so an edit that leaves a readable file goes unseen.
        if not again and how not in ("cut", "bytes"):
            return "opened though edited (format 1)", ""
        use(results, new, **vectors)
    return "used", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["formulas", "files"])
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=10, help="CPU time allowed to a case")
    parser.add_argument("--case", type=int, help="rerun one case, and let its error through")
    options = parser.parse_args()
    work = try_formula if options.what == "formulas" else try_file
    if options.case is not None:
        if work is try_formula:
            print(ascii(draw_formula(options.case))[:1000])
        return print(*work(options.case))
    numbers = range(options.first, options.first + options.cases)
    outcomes = list(capped(work, numbers, options.seconds))
    report(outcomes, FAULTS)
    raise SystemExit(any(each.kind in FAULTS for each in outcomes))


if __name__ == "__main__":
    main()
