# The oracles for summaries.py. It prints CSV: each data set's mean, spread and shrunken effects.
suppressMessages({library(metafor); library(lme4)})
folder <- commandArgs(trailingOnly = TRUE)[1]
read <- function(name) read.csv(file.path(folder, paste0(name, ".csv")))
lines <- function(data, value, error) {
  what <- c("mean", "spread", rep("effect", length(value) - 2))
  data.frame(data, what, theirs = value, error)
}
meta <- function(data, a, n1, c, n2) {
  fit <- rma(measure = "OR", ai = a, n1i = n1, ci = c, n2i = n2)
  each <- blup(fit)
  tau <- sqrt(fit$tau2)
  lines(data, c(fit$b, tau, each$pred), c(fit$se, fit$se.tau2 / (tau + sqrt(fit$se.tau2 + fit$tau2)), each$se))
}
cbpp <- read("cbpp")
fit <- glmer(cbind(incidence, size - incidence) ~ 1 + (1 | herd), cbpp, binomial)
herds <- as.data.frame(ranef(fit))
spread_error <- sqrt(2 * solve(fit@optinfo$derivs$Hessian)[1, 1])
write.csv(rbind(
  with(read("BCG"), meta("BCG", BCGTB, BCGVacc, NoVaccTB, NoVacc)),
  with(read("smoking"), meta("smoking", qt, tt, qc, tc)),
  lines("cbpp", c(fixef(fit), fit@theta, fixef(fit) + herds$condval), c(sqrt(vcov(fit)[1, 1]), spread_error, herds$condsd))
), stdout(), row.names = FALSE)
