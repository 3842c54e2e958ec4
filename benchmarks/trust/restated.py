"""A template's terms and priors as a NumPyro model, written out again from the manual.

Only the basis matrices of `s()` and `rbf()`, and scales that are learned and then taken as known,
come from the library, as data. Whatever depends on the data is an argument of `model`, so that one
compilation serves all of a template's data sets.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions as dist

import bayesglm as bg

# The rows whose means are judged. The first is in the thinnest levels.
ROWS = np.array([0, 5, 11, -1])
_WAVES = np.arange(1, 65)
# The sines of gp() vanish 0.7 ranges beyond each end of the data.
_BOX = 2.4
_static = partial(field, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """Columns whose coefficients share a prior. Arrays are classes by rows by columns."""

    term: str = _static()
    names: tuple = _static()
    values: np.ndarray
    slopes: np.ndarray
    center: np.ndarray
    spread: np.ndarray
    details: np.ndarray


def report(names, values):
    """Keep values under the library's names for them."""
    numpyro.deterministic("\n".join(["", *names]), jnp.ravel(values))
    return values


def draw(name, law, count=None):
    return numpyro.sample(name, law if count is None else law.expand([count]))


def unknown(name, law):
    return report([name], draw(name, law))


def _basis(term, data):
    design = bg.glm(f"x ~ 0 + {term}", data).table.designs[0]
    return design.take(slice(None)).to_array()


def _columns(term, data):
    """A term's columns by name, and what else its prior needs to know. "" is the plain terms."""

    def named(values, labels):
        return pd.DataFrame(values, columns=[f"{term}[{label}]" for label in labels])

    if term == "(x | g)":
        both = [_columns(each, data)[0] for each in ("(1 | g)", "(0 + x | g)")]
        return pd.concat(both, axis=1), data["x"].std()
    if "|" in term or term == "ar1(t)":
        by = term[:-1].split(" | ")[1].split(":") if "|" in term else ["t"]
        levels = pd.get_dummies(
            data[by].agg(":".join, axis=1) if by[1:] else data[by[0]], dtype=float
        )
        if "x" in term:
            return named(levels.to_numpy() * data[["x"]].to_numpy(), levels), data["x"].std()
        return named(levels.to_numpy(), levels), np.diff(levels.columns) if by == ["t"] else 1.0
    if term == "gp(z)":
        span = np.ptp(data["z"])
        along = ((data["z"] - data["z"].min()) / span + (_BOX - 1) / 2) / _BOX
        return named(np.sin(np.pi * np.outer(along, _WAVES)), _WAVES - 1), span
    if term.startswith("te("):
        margins = [_basis(f"s({name}, k=4)", data) for name in "zv"]
        sizes = [np.sqrt((each**2).mean(axis=0)) for each in margins]
        z, v = (np.c_[np.ones(len(data)), a / b] for a, b in zip(margins, sizes, strict=True))
        order = np.r_[1, 4, 5, 2, 3, 6:16]
        along = np.array(np.meshgrid(*(np.r_[0, 0, b[1:] ** -2] for b in sizes), indexing="ij"))
        products = (z[:, :, None] * v[:, None]).reshape(len(data), -1)[:, order]
        return named(products, ["v", "z", "z:v", *range(12)]), along.reshape(2, -1)[:, order[3:]]
    if "(" in term:
        values, lines = _basis(term, data), ["linear"] * (term == "s(z)")
        return named(values, [*lines, *range(values.shape[1] - len(lines))]), 1.0
    plain = pd.get_dummies(data[term.split(" + ")], prefix_sep="[T.", drop_first=True, dtype=float)
    return plain.rename(columns=lambda name: name + "]" * ("[" in name)), 1.0


def _block(term, data, prefixes):
    columns, details = _columns(term, data)
    values = columns.to_numpy()
    slopes = (
        _columns(term, data.assign(x=data["x"] + 1))[0] - columns if "x" in term else 0 * values
    )
    spread = np.where(columns.nunique() == 2, np.ptp(values, axis=0), columns.std())
    center = values.mean(axis=0, keepdims=True) * ("|" not in term and term != "ar1(t)")
    copies = np.eye(len(prefixes))[:, None]
    return Block(
        term,
        tuple(prefix + name for prefix in prefixes for name in columns),
        *(np.kron(copies, np.asarray(each)[None]) for each in (values - center, slopes, center)),
        np.tile(spread, len(prefixes)),
        details,
    )


def _blocks(formula, data, prefixes):
    terms = formula.replace("(1 | g/h)", "(1 | g) + (1 | g:h)").replace("0 + ", "0+").split(" + ")
    plain = " + ".join(each for each in terms if each.isidentifier())
    others = [each.replace("0+", "0 + ") for each in terms if "(" in each]
    return [_block(term, data, prefixes) for term in [plain, *others] if term]


def arguments(template, data):
    """What `model` takes: the rows, and each predictor's intercept prior, s and blocks."""
    y = data["y"].to_numpy(float)
    m, s = template.density.unit(y)
    classes = [f"{each}:" for each in (1, 2)] if template.family == "categorical" else [""]
    blocks = _blocks(template.terms, data, classes)
    if template.learned:
        scales = template.learned(template.glm(data).fit(progress=False))
        blocks[0] = replace(blocks[0], details=np.asarray(scales, float))
    parts = [(dist.Normal(m, 2.5 * s), s, blocks)]
    extras = template.density.extras(y)
    for name, law in extras.items():
        formula = template.formula_of(name, list(extras))
        parts.append((law, 1.0, _blocks(formula, data, [f"{name}:"])))
    return {name: data[name].to_numpy(float) for name in data.select_dtypes("number")}, parts


def _coefficients(block, s, prefix, priors, extras):
    """Draw a block's coefficients, as standard Normal values times their scales."""
    term, count, label = block.term, len(block.names), prefix + block.term
    own = priors.get(label if "(" in term else prefix + "slopes")
    if own:
        return own(count, block, *extras)
    z, slope_sds = draw(label, dist.Normal(), count), 2.5 * s / block.spread

    def scale(mean, name=f"prior_scale[{label}]"):
        return unknown(name, dist.Exponential(1 / mean))

    def correlation(name):
        return report([name], 2 * draw(name, dist.Beta(2.0, 2.0)) - 1)

    if "(" not in term:
        return z * slope_sds
    if term == "(x | g)":
        (first, second), rho = z.reshape(2, -1), correlation("corr[Intercept, x | g]")
        second = rho * first + jnp.sqrt(1 - rho**2) * second
        sds = scale(s, "prior_scale[(1 | g)]"), scale(s / block.details, "prior_scale[(0 + x | g)]")
        return jnp.concatenate([sds[0] * first, sds[1] * second])
    if term == "ar1(t)":
        kept = correlation("rho[ar1(t)]") ** block.details
        steps = kept, jnp.sqrt(1 - kept**2) * z[1:]
        walk = jax.lax.scan(lambda last, step: (step[0] * last + step[1],) * 2, z[0], steps)[1]
        return scale(s) * jnp.concatenate([z[:1], walk])
    if term == "gp(z)":
        length = unknown("length_scale[gp(z)]", dist.LogNormal(jnp.log(block.details / 5), 0.75))
        length = length / block.details / _BOX
        root = jnp.sqrt(2 * np.sqrt(2 * np.pi) * length) * jnp.exp(
            -((np.pi * _WAVES * length) ** 2) / 4
        )
        return scale(s) * root * z
    if term.startswith("te("):
        scales = jnp.array([scale(5 * s, f"prior_scale_{name}[{term}]") for name in "zv"])
        return z * jnp.concatenate([slope_sds[:3], (scales**-2 @ block.details) ** -0.5])
    if term.startswith("s("):
        lines = np.array([name.endswith("[linear]") for name in block.names])
        return z * jnp.where(lines, slope_sds, scale(5 * s))
    return z * scale(s / block.details)


def _intercepts(template, name, law, constant):
    """A predictor's values at the column means, and what reports them."""
    if name not in ("", "zero"):
        at = jnp.log(draw(f"{name}:Intercept", template.restated.get(name, law)))[None]
        if constant:
            return at, lambda value: report([name], jnp.exp(value))
    elif template.ordered:
        cuts = draw("cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,)))
        numpyro.factor("sorted", law.log_prob(cuts).sum())
        return -cuts, lambda value: report([f"cut[{k}|{k + 1}]" for k in range(3)], -value)
    elif template.family == "categorical":
        return draw("Intercept", law, 2), partial(report, ["1:Intercept", "2:Intercept"])
    else:
        at = draw(f"{name}:Intercept", template.restated.get(name or "Intercept", law), 1)
    return at, partial(report, [f"{name}:Intercept".lstrip(":")])


def model(template, names, rows, parts):
    """The posterior. It reports the parameters, some rows' means, and the average slope in x."""
    predictors, slopes = [], []
    # The extra parameters come first, since a conjugate prior depends on sigma.
    for name, (law, s, blocks) in reversed([*zip(["", *names], parts, strict=True)]):
        intercept, keep = _intercepts(template, name, law, not blocks)
        eta, slope = intercept[:, None], 0.0
        for block in blocks:
            b = _coefficients(block, s, f"{name}:".lstrip(":"), template.restated, predictors)
            # The manual makes no claim for a Gaussian process's single waves.
            if block.term != "gp(z)":
                report(block.names, b)
            eta, slope = eta + block.values @ b, slope + block.slopes @ b
            intercept -= block.center[:, 0] @ b
        keep(intercept)
        predictors.insert(0, eta.squeeze())
        slopes.insert(0, (slope + 0 * eta).squeeze())
    numpyro.factor("y", template.density.log_likelihood(rows, *predictors).sum())

    means, effects = (
        jnp.atleast_2d(each) for each in jax.jvp(template.density.mean, predictors, slopes)
    )
    report([f"mean {at}" for at in range(len(means) * len(ROWS))], means[:, ROWS])
    report([f"effect {at}" for at in range(len(means))], template.average(effects, rows))
