"""How the sediment of an Arctic lake changes with depth."""

import compreg

lake = compreg.datasets.arctic_lake()
formula = "sand + silt + clay ~ depth + I(depth**2)"
res = compreg.DirichletModel.from_formula(formula, lake).fit()

print(res.summary(), res.odds_ratios(per={"depth": 10}), sep="\n\n")
res.plot_fit("depth").savefig("arctic_lake.png", dpi=110)
print("\nThe plot is in arctic_lake.png.")
