# Reference values for subscores_peers.py. Reads scores.csv, groups.csv and task.json from the
# folder given, and writes r.json there.
suppressMessages({library(psych); library(sirt); library(GPArotation); library(jsonlite)})
setwd(commandArgs(TRUE)[1])
options(mc.cores = 1)
set.seed(1)
x <- read.csv("scores.csv")
task <- fromJSON("task.json")
ranks <- as.data.frame(lapply(x, function(item) match(item, sort(unique(item))) - 1))
rho <- polychoric(ranks, correct = 0, global = FALSE, smooth = FALSE, progress = FALSE)$rho
result <- list(polychoric = unname(rho))

for (k in task$factors) {
  a <- unclass(fa(rho, k, fm = "uls", rotate = "none")$loadings)
  rotations <- list(geomin = geominQ, oblimin = oblimin)
  for (name in names(rotations)) {
    fit <- rotations[[name]](a, maxit = 10000, randomStarts = 50)
    result$loadings[[paste(name, k)]] <- unname(unclass(fit$loadings))
  }
}

# sirt 4.2 divides the error term of cor(true subscore, true total) by the total's observed SD,
# where its true SD belongs. The PRMSEs are therefore rebuilt from sirt's own variances.
v <- as.data.frame(t(prmse.subscores.scales(x, task$clusters)))
with_total <- sqrt(v$alpha.Z) *
  (v$cor.X_Z / sqrt(v$alpha.X * v$alpha.Z) - v$Var.EX / sqrt(v$Var.TX * v$Var.TZ))
gain <- (with_total - sqrt(v$alpha.X) * v$cor.X_Z)^2 / (1 - v$cor.X_Z^2)
result$prmse <- list(subscore = v$prmse.X, total = with_total^2, augmented = v$prmse.X + gain)

sums <- scale(sapply(sort(unique(task$clusters)), function(k) rowSums(x[, task$clusters == k])))
groups <- if (file.exists("groups.csv")) read.csv("groups.csv", colClasses = "factor")
for (variable in names(groups)) {
  g <- groups[[variable]]
  fit <- manova(sums ~ g)
  result$groups[[variable]] <- list(
    manova = unname(summary(fit)$stats[1, -1]),
    wilks = summary(fit, test = "Wilks")$stats[1, 2],
    tukey = lapply(seq_len(ncol(sums)), function(k) unname(TukeyHSD(aov(sums[, k] ~ g))$g[, 4]))
  )
}
result$versions <- lapply(c(R = "base", psych = "psych", sirt = "sirt", GPArotation = "GPArotation"),
                          function(name) as.character(packageVersion(name)))
write_json(result, "r.json", digits = I(10), auto_unbox = TRUE)
