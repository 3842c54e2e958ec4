"""Every threshold that decides a route or a verdict, with what it guards and how it was set.

"The study" is benchmarks/trust, whose truth is nested quadrature. "Timed" means the point at which
the two routes took equally long on the benchmarks.
"""

# The accuracy targets, in posterior sds: errors that would change no printed conclusion.
MEAN_TARGET, SD_TARGET, QUANTILE_TARGET = 0.05, 0.05, 0.15
# Past this, an sd rests on the far tail, and 10,000 independent draws often miss it by over 5%.
MOST_KURTOSIS = 30


def evidence(size: int) -> float:
    """The error allowed in the log marginal likelihood of a model with `size` parameters."""
    return max(0.05, 0.001 * size)


# Which route

# From this many levels, eliminating a factor is quicker than a dense Hessian. Timed.
FEWEST_ELIMINATED_LEVELS = 100
# The same, against the closed form, which also gives exact Student-t tails. Timed.
FEWEST_ELIMINATED_IF_CONJUGATE = 400
# With this many rows each, a few groups are near Gaussian, and a subsample of the rows will do.
AMPLE_ROWS_PER_COEFFICIENT = 500
# The coefficients outside the widest term make a dense table: 290 MB, and seconds to invert.
MOST_IN_CORE = 6_000
# Parameters that are integrated numerically; each costs a few more fits. Six correlated effects
# have 21.
MOST_OUTER = 40
# Quadrature over the levels is quicker than chains from so many levels. Its draws of the most
# effects that it takes hold 540 MB.
FEWEST_INTEGRATED_LEVELS, MOST_INTEGRATED_EFFECTS = 30, 16_400
# From so many effects it is quicker than a dense Gaussian too, unless their rows are ample. Timed.
FEWEST_INTEGRATED_FIRST = 500
# From this many columns in a hurdle's zero part, fitting it on its own is quicker. Timed.
FEWEST_FOR_HALVES = 8
# Up to this many parameters, importance sampling is as quick as expectation propagation. Timed.
MOST_FOR_IMPORTANCE_FIRST = 16
# Even then, with this many levels of factors one proposal seldom follows all their skews. Timed.
FEWEST_SKEWED_LEVELS = 4
# Past this many rows draws come first again: they read only the rows far from quadratic. Timed.
MOST_ROWS_FOR_SWEEPS_FIRST = 300_000
# With this many levels of factors and few rows each, a corrected Gaussian is not worth trying.
FEWEST_THIN_COLUMNS = 50
# Past this many parameters, chains cannot reach the targets within their budget.
MOST_SAMPLED = 1_200
# Past this many parameters, conjugate gradients find a mode sooner than Newton's method. Timed.
MOST_FOR_NEWTON = 2_000
# Patterns of a spike-and-slab prior: 2^16 take about a second, and each further switch doubles it.
MOST_ENUMERATED_BY_DEFAULT, MOST_ENUMERATED = 16, 18
# ARD, and the shrinkage sampler outside the linear model, factor a dense table of this side.
MOST_SHRUNK = 2_000
# In a linear model the sampler reads only the design. Past these parameters or entries, one scan
# takes over a second, and the draws that fit in memory are too few even for the means.
MOST_SCANNED, MOST_SCANNED_ENTRIES = 50_000, 25_000_000
# Up to this many parameters, drawing them all together costs no more than a scan of the scales.
MOST_FACTORED = 64
# Past that, at most so many sparse coefficients are drawn together: 2 ms for each factorisation.
MOST_ACTIVE = 256
# The evidence factors the coefficients that are not zero some 8,000 times: a minute at this size.
MOST_BRIDGED = 500
# The work allowed to the shrinkage sampler; more with an active set, which is for large models.
SHRINKAGE_WORK, SCANNED_WORK = 2e9, 8e9
# The work after which coefficients that are almost surely zero are judged against their standard
# errors: their tiny sds come from rare draws, and would take several times as long to pin down.
STRICT_SHRINKAGE_WORK = 1e8
# Past this many parameters, pilot draws are too few to fit a mixture proposal.
MOST_FOR_MIXTURE = 16
# Below this share of effective draws, Hamiltonian Monte Carlo is the cheaper way on. Timed.
LEAST_EFFICIENCY = 0.07
# From this share it is some three times the dearer way, so the draws get its budget. Timed.
AMPLE_EFFICIENCY = 0.4
# Where a draw takes more row evaluations than this, sweeps are quicker than more such draws. For
# a family with several predictors, they are then quicker than even the first batch. Timed.
COSTLY_DRAW, BRIEF_DRAWS = 1000, 20_000
# Row evaluations allowed to each sampler; a hundred million take about a second.
IMPORTANCE_WORK, MCMC_WORK, EVIDENCE_WORK, HYPER_WORK = 6e8, 5e9, 3e8, 1e9
# Up to this much, about half a second, a summary computes the evidence unasked.
PROMPT_EVIDENCE_WORK = 1e8
# The work, per hyperparameter, up to which the evidence is computed at every draw, not emulated.
CHEAP_EVIDENCE = 1000
# The same for a series, whose variance trades with the noise along a ridge that is hard to emulate.
CHEAP_CHAIN = 6000
# Up to so many rows, another round of the search, or a few more nodes, add under a second.
MOST_ROWS_FOR_MORE_ROUNDS, MOST_ROWS_FOR_FINE_NODES = 5_000, 50_000
# The same for the number of hyperparameters. A linear model's fits are cheap, so it has one more.
MOST_FOR_FINE_NODES = 2
# A hyperparameter with a smaller sd on its log scale is Gaussian, to a third of the targets.
NARROW_LOG_SD = 0.07
# With a larger one, its own sd may rest on a tail that no draw near the peak would find.
WIDE_LOG_SD = 0.4

# Verdicts of Laplace's approximation with higher-order terms

# Up to these sizes, simulated problems stay within half of the accuracy targets.
CORRECTION_LIMITS = {"skewness": 0.32, "kurtosis": 0.3, "widening": 0.08}
# The derivatives of a heavy-tailed likelihood die away slowly, so more hides beyond the fourth.
HEAVY_SHARE = 0.55
# With a row past its family's `wide_sd`, fits over this share miss by up to four times the targets.
WIDE_SHARE = 0.45
# The share of the targets left for a plain Gaussian's own error, beside that of the correction.
GAUSSIAN_ROOM = 0.8

# Verdicts of expectation propagation

# The squared size of a last update, in posterior sds, that moves nothing by a third of its target.
SETTLED_SITES = 2e-3
# The same for sweeps that ran out; it is also about the error of the evidence, in nats.
UNSETTLED_SITES = 0.05
# Up to these cumulants, a series gives a 95% limit to 0.02 sd; past them it is integrated.
MILD_SKEWNESS, MILD_KURTOSIS = 0.3, 0.25
# A share of a variance that is left out; half of it is the error of the sd.
NEGLECTED_COUPLING = 0.04
# The share of a variance owed to third cumulants that no series stands for. Set in the study.
LEFT_OVER = 0.06
# Rows are few below so many in all, and for each coefficient. Sampling then takes seconds.
FEW_ROWS, FEW_ROWS_EACH = 300, 15
# Then, or with fewer events than coefficients (counted within these bounds), the sds of rates and
# effects miss at a lower share. The study.
SCANT_EVENTS, LEFT_OVER_IF_SCANT = (10, 25), 0.016
# With fewer still, and several effects in each level or several parameters beside the mean,
# predicted limits miss. The study.
SCANT_ROWS, SCANT_ROWS_EACH = 200, 10
# The core's corrections times a level's. Of 880 small models with a slope and groups, 15 in 100
# were past this, and among them all 12 whose predicted means missed. The study.
INTERPLAY = 0.1
# The largest first-order change in a contrast's variance that is itself accurate. The study.
CONTRAST = 0.3
# The error of a level's series beside its 95% limits, in sds. It stays under 0.03 in the study,
# except where an outlier gives the level a second mode. With few rows, such a model is sampled.
MISFIT, MISFIT_IF_FEW = 0.1, 0.03
# Where the likelihood levels off, a more skewed direction has a tail that no series follows.
# Against quadrature, an inverse Gaussian's levels then miss, by up to ten times the targets.
SKEWNESS_BY_PLATEAU = 0.6
# A mean magnifies a series' error by its predictor's sd. In 52 fits with a separated level, limits
# held up to an sd of 3.5; from 5.4, half of them missed, by up to eleven times the target.
RIDGE_SKEWNESS, RIDGE_SD = 0.6, 4.0
# A fit so many times past its limits at the hyperparameters' peak would fail at the nodes too.
HOPELESS_AT_PEAK = 2.0
# A node borrows another's corrections if they should differ by less than this share of the targets.
LENT_CORRECTION = 0.25
# The Gaussian probability that may lie where a row has no density.
OUTSIDE = 1e-3
# Past that, only the levels by the edge are in doubt if they are at most this share, and their rows
# owe at most this share of their sd to the core. Against quadrature, half the levels did no harm.
LEVELS_BY_EDGE, SHARED_BY_EDGE = 0.25, 0.5
# In sds: how far a level's tilted mean may be off, which only an edge does to settled sites,
# and the total over the root of the levels' number. The core's means were off by 2 to 4 times that.
PUSH_ON_LEVEL, PUSH_ON_CORE = 0.5, 0.008

# Verdicts of quadrature over the levels

# The shift, in sds, that the errors of all levels' rules give the other parameters: that which is
# sought, and that which passes. It is measured where the groups' sds are unusually large.
SETTLED_RULES, UNSETTLED_RULES = 0.015, 0.04
# Rows times nodes in one pass, past which no rule is made finer: a quarter of a second.
MOST_RULES_WORK = 2e7
# In its sds, how far a level's rule is from the next, or a grid's alternate cells from the others.
LEVEL_MISFIT = 0.03
# If a larger share of the levels is, so is everything else.
MISFIT_LEVELS = 0.02
# Three standard errors of a limit then fit within its tolerance, with room for other errors.
FEWEST_EVEN_DRAWS = 4096

# Verdicts on the hyperparameters

# New nodes that move the reported figures by less than this share of the targets end the search.
# What is still unknown is smaller again, so a fit fails only well past the targets. The study.
SETTLED_EMULATOR, UNSETTLED_EMULATOR = 0.6, 1.5
# Below this share, a search over few rows gets more rounds, which cost less than a sampler would.
LOST_EMULATOR = 10.0
# A linear model's evidence is cheap, so it must stay settled for so many rounds.
LINEAR_PATIENCE = 3
# A miss of this many nats at one node, among two hyperparameters, counts as the whole of a target.
MISSED_NATS = 0.2
# Nodes are chosen again if one of them shows a tail to be off by so many nats and, unless rows are
# few, that moves an sd by this share of its target. The limits then miss by a few times as much.
MISSED_IN_TAIL, MOVED_BY_TAIL = 0.25, 0.3
# How much the corrections may vary among the nodes, in nats, and still be interpolated. The study.
EVIDENCE_TILT = 0.3
# The share of a row's variance that may lie between the nodes, with few rows; and with any number
# if a prior's location is unknown, which moves a row without widening it. The study.
BETWEEN, BETWEEN_LOCATIONS = 0.6, 0.3
# The gradient's error adds up over a crossed term's levels. With 80, it moved an sd by 0.01 sd.
FEWEST_CROSSED = 50
# From this many rows, the sweeps cost more than a search with the sites held fixed. Timed.
FEWEST_ROWS_TO_FREEZE = 10_000
# Fixed sites serve if refitting them moves the peak by less than this share of its last move.
FROZEN_CONTRACTION = 0.12

# Verdicts of the samplers

# How many Monte Carlo standard errors must fit inside a target: one miss in a thousand.
STANDARD_ERRORS = 3.3
# The means at a factor's levels draw more points by that rule, but fail only below two of them.
MEANS_LEEWAY = STANDARD_ERRORS / 2
# What the errors must stay within for an inclusion probability, before the slack of a sparse prior.
INCLUSION_TARGET = 0.03
# Vehtari and others (2024): past this shape, importance weights converge too slowly to be of use.
MOST_PARETO_K = 0.7
# Fewer effective draws leave their own standard errors too uncertain.
FEWEST_EFFECTIVE = 1500
# A row's limit by a ridge's wall needs as many as a long run has. They are drawn if affordable.
EFFECTIVE_BESIDE_RIDGES = 10_000
# Margossian and others (2024), for nested R-hat.
MOST_RHAT = 1.01
# The share of trajectories that may diverge; more, and a funnel's neck goes unvisited.
MOST_DIVERGENT = 0.01
# The sd of a subsample's error in the log likelihood, in nats; it moves means by a third as much.
MOST_SUBSAMPLE_ERROR = 0.15
# A fold is made for one posterior's spread, and its error grows as the cube of the distance. Rows
# are folded again if the peak lies so many variances away, and a node is checked on all past this.
DRIFT_AT_PEAK, DRIFT_AT_NODES = 0.1, 1.5
# Far from its origin a fold may rise without end, and a fit that has gone so far is on that slope.
RUNAWAY_DRIFT = 1e4
