"""What to write in place of the parts of R that a formula does not have."""

import re

_CONTRASTS = {"treatment": "Treatment", "sum": "Sum", "helmert": "Helmert", "poly": "Poly"}

# By the name of a function, or of a function and its argument.
_INSTEAD = {
    **{f"contr.{r}": f"C(g, {ours})" for r, ours in _CONTRASTS.items()},
    "contr.SAS": "C(g, Treatment(-1))",
    "contr.sdif": "C(g, Diff)",
    "as.numeric": "x.astype(float), or g.cat.codes + 1 for the positions of a factor's levels",
    "as.integer": "x.astype(int), or g.cat.codes + 1 for the positions of a factor's levels",
    "as.logical": "x != 0",
    "as.character": "C(x)",
    "is.na": "a column of the data, since incomplete rows are left out first",
    "ordered": "C(g, Poly) or, for a response, C(y, levels=[...])",
    "interaction": "a:b",
    "cut": "pd.cut(x, edges)",
    "seq": "np.linspace(first, last, count)",
    "quantile": "np.quantile(x, probabilities)",
    "length": "len(x)",
    "var": "sd(x)^2",
    "trunc": "np.trunc(x)",
    "qlogis": "log(p / (1 - p))",
    "plogis": "1 / (1 + exp(-x))",
    "polym": "poly(x, 2) * poly(z, 2)",
    "lo": "s(x)",
    "t2": "te(x, z)",
    "factor(labels)": "g.map({'old': 'new'})",
    "factor(ordered)": "C(g, Poly)",
    "factor(exclude)": "factor(g), on data without those rows",
    "C(contr)": "C(g, Sum), or Treatment, Helmert, Diff or Poly",
    "C(base)": "relevel(g, ref)",
    "C(how_many)": "C(g, matrix), with the columns to keep",
    "mean(trim)": "the trimmed mean as a number",
    "poly(coefs)": "poly(x, degree), which remembers its coefficients",
    "pmin(na_rm)": "a column of the data, since incomplete rows are left out first",
    "pmax(na_rm)": "a column of the data, since incomplete rows are left out first",
    "s(bs)": "s(x) for a cubic spline, (1 | g) for bs='re', or s(x, period=12) for bs='cc'",
    **dict.fromkeys(("te(bs)", "ti(bs)"), "period=(24, None) for a cyclic margin"),
    "s(fx)": "ns(x, df) for a spline without a penalty",
}
_OPERATORS = {
    r"% ?in ?%": "For R's %in%, write x.isin([1, 2]), or a / b for b nested in a.",
    r"% ?/ ?%": "For R's %/%, write I(x // 2).",
    r"% ?\* ?%": "For R's %*%, write @.",
    r"% ?%": "For R's %%, write I(x % 2).",
    r"& ?&|\|\|": "For R's && and ||, write & and |, as in I((x > 0) & (z > 0)).",
    r"^!": "For R's !, write ~, as in I(~(x > 0)).",
    r"\[ ?,": "For R's [, 1], write [:, 0]: positions count from 0.",
    r"\b\d+ ?L\b": "Write a whole number without R's L.",
    r"\d ?: ?\w": "For R's 1:3, write c(1, 2, 3), and for a product, *.",
}


def instead_of(name: str) -> str:
    """A sentence on what to write for R's function or `function(argument)`; empty if unknown."""
    return f" In its place write {_INSTEAD[name]}." if name in _INSTEAD else ""


def operator_advice(text: str) -> str:
    """A sentence on the part of R that makes this text invalid; empty if none is known."""
    if call := re.search(r"\b(as|is) \. (\w+) \(", text):  # keywords of Python
        return instead_of(".".join(call.groups())).strip()
    return next((advice for mark, advice in _OPERATORS.items() if re.search(mark, text)), "")
