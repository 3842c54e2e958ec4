"""Time the Gaussian horseshoe beside NumPyro's NUTS, and compare their answers.

python -m benchmarks.shrinkage [ROWSxCOLUMNS ...]

NumPyro gets one chain and about a minute for each size, so its time to our Monte Carlo error is
projected from its effective sample size. It does not try the widest size.
"""

import sys
import time
import warnings

import numpy as np

import bayesglm as bg
from bayesglm.priors import Exponential, Horseshoe, Normal

SIZES = ("2000x200", "500x1000", "500x20000")
SIGNALS, MOST_FOR_NUMPYRO, WARM_UP, PEER_SECONDS = 10, 1_000, 150, 50


def simulated(n_rows, count):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n_rows, count))
    return x, x[:, :SIGNALS] @ np.linspace(0.5, 2, SIGNALS) + rng.standard_normal(n_rows)


def ours(x, y):
    family = bg.families.Gaussian(sigma=Exponential(1))
    design = np.c_[np.ones(len(y)), x - x.mean(axis=0)]
    model = bg.GLM(y, design, family, prior=Horseshoe(), prior_intercept=Normal(0, 2))
    return model.fit(progress=False)


def by_numpyro(x, y, warm_up, batch, seconds):
    """Draws of the intercept, slopes, sigma and tau, and the number of divergences.

    It draws a `batch` at a time until `seconds` have passed. Also returns the seconds of warm-up.
    """
    import jax
    import numpyro
    from numpyro import distributions as dist

    centred = x - x.mean(axis=0)

    def model():
        tau = numpyro.sample("tau", dist.HalfCauchy(1.0))
        local = numpyro.sample("local", dist.HalfCauchy(np.ones(x.shape[1])))
        z = numpyro.sample("z", dist.Normal(np.zeros(x.shape[1])))
        slopes = numpyro.deterministic("slopes", tau * local * z)
        mean = numpyro.sample("intercept", dist.Normal(0, 2)) + centred @ slopes
        numpyro.sample("y", dist.Normal(mean, numpyro.sample("sigma", dist.Exponential(1))), obs=y)

    started, found, divergences = time.perf_counter(), [], 0
    kernel = numpyro.infer.NUTS(model, target_accept_prob=0.9)
    chain = numpyro.infer.MCMC(kernel, num_warmup=warm_up, num_samples=batch, progress_bar=False)
    chain.warmup(jax.random.PRNGKey(0))
    # The first batch compiles the sampling loop, so it counts as warm-up.
    chain.run(chain.post_warmup_state.rng_key)
    chain.post_warmup_state = jax.block_until_ready(chain.last_state)
    warming = time.perf_counter() - started
    while not found or time.perf_counter() - started < seconds:
        chain.run(chain.post_warmup_state.rng_key)
        chain.post_warmup_state, draws = chain.last_state, chain.get_samples()
        found.append(np.column_stack([draws[k] for k in ("intercept", "slopes", "sigma", "tau")]))
        divergences += int(chain.get_extra_fields()["diverging"].sum())
    return np.vstack(found).astype(float), divergences, warming


def compare(x, y, results):
    from numpyro.diagnostics import effective_sample_size

    started = time.perf_counter()
    draws, divergences, warming = by_numpyro(x, y, WARM_UP, 50, PEER_SECONDS)
    seconds, frame = time.perf_counter() - started, results.summary_frame()
    effective = np.abs(effective_sample_size(draws[None])).min()
    wanted = results.diagnostics.figures["effective_size"]
    gaps = np.abs(draws.mean(axis=0) - frame["mean"]) / frame["sd"]
    projected = warming + (seconds - warming) * wanted / effective
    print(f"  NumPyro  {seconds:6.1f} s  least effective size {effective:,.0f}")
    print(f"    {len(draws):,} draws, {divergences} divergent; {projected:,.0f} s to match ours")
    print(f"    the means differ by a median of {gaps.median():.3f} sd, at most {gaps.max():.2f}")


def main():
    warnings.simplefilter("ignore", bg.BayesGLMWarning)
    for size in sys.argv[1:] or SIZES:
        x, y = simulated(*map(int, size.split("x")))
        started = time.perf_counter()
        results = ours(x, y)
        seconds, check = time.perf_counter() - started, results.diagnostics
        effective = check.figures["effective_size"]
        print(f"{size}\n  bayesglm {seconds:6.1f} s  least effective size {effective:,.0f}")
        print(f"    reliable={check.reliable}: {check.verdict}", flush=True)
        if x.shape[1] <= MOST_FOR_NUMPYRO:
            compare(x, y, results)


if __name__ == "__main__":
    main()
