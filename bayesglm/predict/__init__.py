"""From draws and rows to predictors, means, simulations and log-likelihoods, all in NumPy."""
