# Fit one job twice with brms or rstanarm. Prints each fit's seconds and saves the second's draws.
args <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(args[1])
data <- read.csv(job$data)
suppressMessages(library(job$tool, character.only = TRUE))

with_brms <- function(seed) {
  formula <- do.call(bf, lapply(c(job$formula, unlist(job$others)), as.formula))
  brm(formula, data, family = brmsfamily(job$family, link = job$link),
      backend = "cmdstanr", cores = job$cores, seed = seed, refresh = 0, silent = 2)
}

with_rstanarm <- function(seed) {
  family <- switch(job$family, gaussian = gaussian(), poisson = poisson(), bernoulli = , binomial = binomial(),
                   negbinomial = neg_binomial_2(), gamma = Gamma("log"), beta = mgcv::betar)
  fitter <- if (grepl("|", job$formula, fixed = TRUE)) stan_glmer else
    if (grepl(" s(", job$formula, fixed = TRUE)) stan_gamm4 else stan_glm
  fitter(as.formula(job$formula), data = data, family = family, cores = job$cores, seed = seed, refresh = 0)
}

for (seed in 1:2) {
  seconds <- system.time(fit <- get(paste0("with_", job$tool))(seed))[["elapsed"]]
  cat("seconds", seconds, "\n")
  flush(stdout())
}

draws <- as.data.frame(fit)
if (job$tool == "rstanarm") {
  draws <- draws[!grepl("^b\\[|^s\\(", names(draws))]
  slopes <- !grepl("^Sigma|^sigma$|^shape$|dispersion|phi|^smooth_sd", names(draws))
  names(draws)[slopes] <- paste0("b_", names(draws)[slopes])
}
write.csv(draws[!grepl(job$skip, names(draws))], job$draws, row.names = FALSE)
