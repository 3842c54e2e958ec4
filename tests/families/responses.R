# Writes responses.json, the figures of test_against_r.py. Run it from the repository's root.
suppressMessages({library(MASS); library(pscl); library(survival); library(glmmTMB)})
load <- function(name) read.csv(sprintf("bayesglm/datasets/%s.csv", name), stringsAsFactors = TRUE)
housing <- load("housing"); articles <- load("articles"); lung <- load("lung")
cbpp <- load("cbpp"); medical <- load("medical_expenses")
housing$y <- factor(housing$satisfaction, c("Low", "Medium", "High"), ordered = TRUE)
lung$low <- ifelse(lung$days < 90, NA, lung$days %/% 90 * 90)
lung$high <- ifelse(lung$died == 1 | lung$days < 90, lung$days %/% 90 * 90 + 90, NA)

figures <- function(fit, estimate = coef(fit), se = sqrt(diag(vcov(fit))))
  list(estimate = unname(estimate), se = unname(se[seq_along(estimate)]), llf = c(logLik(fit)))
ordinal <- function(f, data, link) {
  fit <- polr(f, data, method = link, Hess = TRUE, control = list(reltol = 1e-15, maxit = 1000))
  figures(fit, c(coef(fit), fit$zeta))
}
counts <- function(fitter, dist) {
  fit <- fitter(articles ~ sex + kids + mentor | mentor, articles, dist = dist, reltol = 1e-15)
  found <- figures(fit)
  # hurdle() models a positive count, and bayesglm a zero.
  if (inherits(fit, "hurdle")) found$estimate[5:6] <- -found$estimate[5:6]
  c(found, extra = if (dist == "negbin") 1 / unname(fit$theta))
}
timed <- function(f, dist, power, data = lung) {
  fit <- survreg(f, data, dist = dist)
  c(figures(fit), extra = if (power) fit$scale^power)
}
mixed <- function(..., extra) {
  fit <- glmmTMB(...)
  se <- sqrt(unlist(lapply(vcov(fit)[c("cond", "zi")], function(v) if (!is.null(v)) diag(v))))
  c(figures(fit, unlist(fixef(fit)[c("cond", "zi")]), se), extra = extra(sigma(fit)))
}
right <- Surv(days, died) ~ age + ecog
found <- list(
  logit = ordinal(y ~ influence + contact, housing, "logistic"),
  probit = ordinal(y ~ influence + contact, housing, "probit"),
  cloglog = ordinal(y ~ influence + contact, housing, "cloglog"),
  rare_classes = ordinal(ordered(pmin(articles, 7)) ~ kids + phd, articles, "logistic"),
  zero_inflated_poisson = counts(zeroinfl, "poisson"),
  zero_inflated_negative_binomial = counts(zeroinfl, "negbin"),
  hurdle_poisson = counts(hurdle, "poisson"),
  hurdle_negative_binomial = counts(hurdle, "negbin"),
  weibull = timed(right, "weibull", -1),
  log_logistic = timed(right, "loglogistic", -1),
  log_normal = timed(right, "lognormal", 1),
  exponential = timed(right, "exponential", 0),
  intervals = timed(Surv(low, high, type = "interval2") ~ age + ecog, "weibull", -1),
  tobit = timed(Surv(articles, articles > 0, type = "left") ~ kids + mentor, "gaussian", 1, articles),
  beta_binomial = mixed(cbind(incidence, size - incidence) ~ period, cbpp, betabinomial, extra = identity),
  hurdle_gamma = mixed(med ~ lc + sex, medical, ziGamma("log"), ~lc, extra = function(s) s^-2)
)
writeLines(jsonlite::toJSON(found, digits = I(9), auto_unbox = TRUE, pretty = TRUE), "tests/families/responses.json")
