# Writes bases.json: what R makes of the terms that formula_key.json leaves out.
# Run it from this directory.
suppressMessages({library(splines); library(mgcv); library(brms)})
d <- read.csv("../reference/formula_data.csv", stringsAsFactors = TRUE)
new <- read.csv("../reference/formula_newdata.csv", stringsAsFactors = TRUE)
d$ord <- ordered(d$ord, c("low", "mid", "high"))
new$ord <- ordered(new$ord, levels(d$ord))
for (f in c("a", "b")) new[[f]] <- factor(new[[f]], levels(d[[f]]))

columns <- function(side) {
  frame <- model.frame(reformulate(side), d)
  fresh <- suppressWarnings(model.frame(terms(frame), new))
  X <- model.matrix(terms(frame), frame)
  list(names = I(brms:::rename(colnames(X)[-1])), X = X[, -1, drop = FALSE],
       X_new = model.matrix(terms(frame), fresh)[, -1, drop = FALSE])
}
sides <- c("bs(x)", "bs(x, df = 6)", "bs(x, knots = c(-1, 1), degree = 2)", "poly(w, 5)",
           "C(b, sum)", "C(b, contr.sum) * C(a, sum)", "C(ord, treatment)",
           "relevel(b, 3)", "log(w, 2) + round(x, 1) + pmax(x, z)", "as.numeric(ord)")

smooth <- function(basis) {
  fit <- gam(y ~ s(x, k = 7, bs = basis), data = d, sp = 0.05)
  list(edf = sum(fit$edf), fitted = fitted(fit), new = as.vector(predict(fit, new)))
}
found <- list(columns = sapply(sides, columns, simplify = FALSE),
              smooths = sapply(c("tp", "cr", "cc"), smooth, simplify = FALSE))
jsonlite::write_json(found, "bases.json", auto_unbox = TRUE, digits = I(8))
