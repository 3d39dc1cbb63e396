"""Fit overdispersed counts with and without an effect for each row, and compare the two."""

import bayesglm as bg

data = bg.datasets.load("counts")
plain = bg.brm("counts ~ genotype*exposure", data, family="poisson", seed=1)
mixed = bg.brm(
    "counts ~ genotype*exposure + (1|id)",
    data,
    family="poisson",
    prior=bg.prior("normal(0, 5)", class_="b"),
    seed=1,
)
print(mixed.stancode())
print(mixed.summary(), end="\n\n")
figure = mixed.pp_check("ecdf_overlay")
print(bg.loo_compare({"plain": plain, "mixed": mixed}))
