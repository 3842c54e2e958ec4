"""Did a new teaching method raise grades? Prints a summary and writes grades.png."""

import bayesglm as bg

data = bg.datasets.load("spector")
res = bg.glm("GRADE ~ GPA + TUCE + PSI", data, family="binomial").fit()
print(res.summary())
res.plot_fit("GPA", by="PSI").savefig("grades.png", dpi=150)
print("\nWrote grades.png")
