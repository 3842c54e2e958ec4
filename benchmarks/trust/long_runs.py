"""Judge a template's default fit against a long run of NumPyro's NUTS."""

import warnings
import zlib
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpyro
import pandas as pd
from jax.flatten_util import ravel_pytree
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.handlers import seed as seeded
from numpyro.handlers import substitute, trace
from numpyro.infer import NUTS, DiscreteHMCGibbs, init_to_uniform
from numpyro.infer.util import constrain_fn, potential_energy

import bayesglm as bg
from benchmarks.trust import judge, restated
from benchmarks.trust.quadrature import COLUMNS
from benchmarks.trust.templates import TEMPLATES, draw_data

numpyro.enable_x64()

WARMUP, DRAWS = 1000, 5000
# Chains are added until every parameter has this many effective draws, or the steps are spent.
AIM, MOST_STEPS, MOST_CHAINS = 10_000, 1.5e6, 40
# With fewer effective draws, three standard errors of a mean are more than its tolerance.
LEAST_EFFECTIVE = 3600
MOST_R_HAT, MOST_DIVERGENT = 1.01, 5e-4
# A run with too many divergences stops, and is made again with shorter steps.
ACCEPTANCES = 0.95, 0.995
CHECKS, DERIVED = ["effective", "divergent", "r_hat"], ("mean ", "effect")


def _unknowns(model):
    sites = trace(substitute(seeded(model, 0), substitute_fn=init_to_uniform)).get_trace()
    drawn = (site for site in sites.values() if site["type"] == "sample")
    return {site["name"]: site["value"] for site in drawn if not site["is_observed"]}


@partial(jax.jit, static_argnums=(0, 1))
def _chain(name, extras, number, acceptance, rows, parts):
    """One chain from its own random start: the reported draws, its divergences and its steps."""
    # This generator is XLA's own, which takes a third off each step.
    first, key = jax.random.split(jax.random.key(number, impl="unsafe_rbg"))
    template = TEMPLATES[name]
    model = partial(restated.model, template, extras, rows, parts)
    shapes = jax.eval_shape(partial(_unknowns, model))
    flat, named = ravel_pytree({site: np.zeros(each.shape) for site, each in shapes.items()})
    nuts = partial(NUTS, dense_mass=len(flat) < 36, target_accept_prob=acceptance)
    if isinstance(template.options.get("prior"), bg.priors.SpikeSlab):
        kernel, start = DiscreteHMCGibbs(nuts(model)), None
    else:
        # On one vector NUTS compiles and runs several times as fast as on named sites.
        kernel = nuts(potential_fn=lambda z: potential_energy(model, (), {}, named(z)))
        start = jax.random.uniform(first, flat.shape, minval=-1)

    def step(state, _):
        state = kernel.sample(state, (), {})
        inner = getattr(state, "hmc_state", state)
        return state, (state.z, inner.diverging, inner.num_steps)

    def reported(z):
        if start is None:
            sites = kernel.postprocess_fn((), {})(z)
        else:
            sites = constrain_fn(model, (), {}, named(z), return_deterministic=True)
        return {site: value for site, value in sites.items() if site.startswith("\n")}

    path = jax.lax.scan(step, kernel.init(key, WARMUP, start, (), {}), length=WARMUP + DRAWS)[1]
    z, diverging, steps = jax.tree.map(lambda each: each[WARMUP:], path)
    return jax.vmap(reported)(z), diverging.sum(), steps.sum()


def _run(name, data, acceptance):
    """Chains by draws by names, the names, and the checks. Four chains say how many are needed."""
    template = TEMPLATES[name]
    extras = tuple(template.density.extras(data["y"].to_numpy(float)))
    arguments, numbers = restated.arguments(template, data), iter(range(1000))
    chains, divergent, steps, goal = [], 0, 0, 4
    while len(chains) < goal:
        kept, *counts = jax.device_get(_chain(name, extras, next(numbers), acceptance, *arguments))
        if counts[0] == DRAWS:  # It started outside the link's domain.
            continue
        chains.append(np.hstack(list(kept.values())))
        divergent, steps = divergent + counts[0], steps + counts[1]
        if divergent > MOST_DIVERGENT * DRAWS * goal:
            goal = len(chains)
        if len(chains) == goal:
            names = pd.Index("".join(kept).split("\n")[1:])
            own = np.array(chains)[:, :, ~names.str.startswith(DERIVED)]
            own = own[:, :, own.any(axis=(0, 1))]
            effective = effective_sample_size(own).min()
            if divergent <= MOST_DIVERGENT * DRAWS * goal and effective < AIM:
                goal = min(int(goal * min(1.2 * AIM / effective, MOST_STEPS / steps)), MOST_CHAINS)
    checks = effective, divergent / (DRAWS * len(chains)), split_gelman_rubin(own).max()
    return np.vstack(chains), names, dict(zip(CHECKS, checks, strict=True))


def _figures(draws):
    return np.array([draws.mean(0), draws.std(0), *np.quantile(draws, [0.025, 0.5, 0.975], axis=0)])


def long_run(name, data):
    """The true figures, three of their standard errors, and the run's own checks."""
    for acceptance in ACCEPTANCES:
        draws, names, checks = _run(name, data, acceptance)
        if checks["divergent"] <= MOST_DIVERGENT:
            break
    # A mean that can be infinite, as a log-logistic one can, has no moments to compare. Nor
    # has a coefficient whose learned scale is 0.
    judged = np.isfinite(draws).all(axis=0) & draws.any(axis=0)
    draws, names = draws[:, judged], names[judged]
    table = pd.DataFrame(_figures(draws).T, names, COLUMNS)
    batches = np.array([_figures(each) for each in np.split(draws, 40)])
    table[[f"{each} error" for each in COLUMNS]] = 3 * batches.std(axis=0, ddof=1).T / np.sqrt(40)
    kurtosis = (((draws - draws.mean(axis=0)) / draws.std(axis=0)) ** 4).mean(axis=0)
    return table.assign(kurtosis=kurtosis, **checks)


def fitted(name, data, **options):
    """The library's fit, and its figures under the long run's names."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bg.BayesGLMWarning)
        results = TEMPLATES[name].glm(data).fit(**options)
        means = results.get_prediction(data.iloc[restated.ROWS]).summary_frame(obs=False)
        effects = results.get_margeff("x").summary_frame()[COLUMNS].reset_index(drop=True)
        table = results.summary_frame()[COLUMNS]
    columns = {"mean": "mean", "sd": "mean_se", "lower": "mean_ci_lower", "upper": "mean_ci_upper"}
    means = pd.DataFrame({ours: np.ravel(means[theirs], "F") for ours, theirs in columns.items()})
    return results, pd.concat(
        [table, means.rename("mean {}".format), effects.rename("effect {}".format)]
    )


def case(name, index, seed=0):
    """The data of a template's problem."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), index])
    return draw_data(TEMPLATES[name], rng)


def truth(name, index, seed=0, cache=None):
    """A problem's long run, from the folder `cache` if it is there."""
    if cache is None:
        return long_run(name, case(name, index, seed))
    if not (path := Path(cache, f"{name}-{seed}-{index}.csv")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        truth(name, index, seed).to_csv(path)
    return pd.read_csv(path, index_col=0)


def trial(name, index, seed=0, cache=None, **options):
    """One model's verdict; without its errors if the long run fails its own checks."""
    line, table = {"template": name, "index": index}, truth(name, index, seed, cache)
    effective, divergent, r_hat = table[CHECKS].iloc[0]
    if not (effective >= LEAST_EFFECTIVE and divergent <= MOST_DIVERGENT and r_hat <= MOST_R_HAT):
        return line
    try:
        results, found = fitted(name, case(name, index, seed), progress=False, **options)
    except bg.FitError:
        return line | {"method": "refused", "reliable": False}
    errors = table.filter(like=" error").set_axis(COLUMNS, axis=1)
    return line | judge.verdict(
        results,
        found.loc[table.index],
        table[[*COLUMNS, "kurtosis"]],
        errors=errors,
        slack=TEMPLATES[name].slack,
    )
