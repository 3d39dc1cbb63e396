# Time brms's calls after a fit. Prints a line "seconds <name> <time>" for each.
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(brms))
pdf(NULL)
fit <- brm(count ~ zAge + zBase * Trt + (1 | patient), read.csv(args[1]), family = poisson(),
           backend = "cmdstanr", cores = 2, seed = 1, refresh = 0, silent = 2)
file <- tempfile()
calls <- alist(
  summary = capture.output(print(summary(fit))),
  posterior_epred = posterior_epred(fit),
  posterior_predict = posterior_predict(fit),
  log_lik = log_lik(fit),
  fitted = fitted(fit),
  predict = predict(fit),
  residuals = residuals(fit),
  loo = loo(fit),
  waic = waic(fit),
  bayes_R2 = bayes_R2(fit),
  hypothesis = hypothesis(fit, "zAge + zBase > 0"),
  pp_check = print(pp_check(fit, type = "ecdf_overlay", ndraws = 50)),
  conditional_effects = plot(conditional_effects(fit, "zBase"), ask = FALSE),
  plot = plot(fit, nvariables = 6, ask = FALSE),
  save_and_load = {saveRDS(fit, file); readRDS(file)},
  kfold = kfold(fit, K = 4, cores = 2)
)
for (name in names(calls)) {
  times <- replicate(if (name == "kfold") 1 else 3, system.time(suppressWarnings(eval(calls[[name]])))[["elapsed"]])
  cat("\nseconds", name, min(times), "\n")
}
