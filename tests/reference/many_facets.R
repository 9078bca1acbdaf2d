# Raters' severities by TAM's many-facet model, with the CPU seconds of the fit alone.
#   Rscript many_facets.R RATINGS.csv OUT.csv
# The file has the columns person, task and rater, in that order, and then the criteria.
files <- commandArgs(trailingOnly = TRUE)
ratings <- read.csv(files[1])
facets <- setNames(ratings[2:3], c("task", "rater"))
time <- system.time(fit <- TAM::tam.mml.mfr(
  ratings[-(1:3)], facets = facets, formulaA = ~ item + task + rater + step, pid = ratings[[1]],
  control = list(maxiter = 300, progress = FALSE)
))
raters <- subset(fit$xsi.facets, facet == "rater")
seconds <- time[["user.self"]] + time[["sys.self"]]
write.csv(data.frame(rater = raters$parameter, severity = raters$xsi, seconds), files[2], row.names = FALSE)
