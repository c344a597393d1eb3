# Writes r_survey.csv. From the repository's root, with the outside reference data beside it:
#   python -c "from tests.data import stratified; print(stratified().to_csv())" | Rscript tests/inference/r_survey.R DATA
suppressMessages(library(survey))
df <- read.csv("stdin", stringsAsFactors = TRUE, na.strings = "")
nhanes <- read.csv(file.path(commandArgs(TRUE), "nhanes.csv.xz"), stringsAsFactors = TRUE)
out <- NULL
keep <- function(case, estimate, se) out <<- rbind(out, data.frame(case, estimate = signif(c(estimate), 11), se = signif(c(se), 11)))
model <- function(case, formula, design, family = gaussian(), terms = TRUE) {
  # R takes its errors from the step before the last, so the second fit starts at the first one's answer.
  start <- coef(suppressWarnings(svyglm(formula, design, family = family, epsilon = 1e-13, maxit = 100)))
  m <- suppressWarnings(do.call(svyglm, list(formula, design, family = family, start = start)))
  keep(case, coef(m)[terms], SE(m)[terms])
  invisible(m)
}

rows <- svydesign(~1, strata = ~stratum, weights = ~w, data = df)
units <- svydesign(~psu, strata = ~stratum, weights = ~w, data = df, nest = TRUE)
model("rows", y ~ x + g, rows)
model("rows in a domain", cost ~ x + g, subset(rows, z > 3), quasipoisson())
m <- model("units", y ~ x + g, units)
model("units in a domain", yes ~ x, subset(units, z > 4.7), quasibinomial())
model("units with gaps", y ~ gappy, units)
model("units without weight", y ~ x, svydesign(~psu, strata = ~stratum, weights = ~some_w, data = df, nest = TRUE))
model("gamma", I(cost + 1) ~ x + g, units, Gamma("log"))
model("tweedie", cost ~ x + g, subset(units, z > 3), statmod::tweedie(1.5, 0))
model("absorbed", y ~ x + z + factor(id), units, terms = 2:3)
means <- svyby(~y, ~g, units, svymean)
keep("means", coef(means), SE(means))
test <- regTermTest(m, ~g, df = degf(units))
keep("test", test$Ftest, test$p)

survey <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, data = nhanes, nest = TRUE)
model("nhanes", HI_CHOL ~ factor(race) + agecat + RIAGENDR, survey, quasibinomial())
model("nhanes in a domain", HI_CHOL ~ RIAGENDR, subset(survey, race == 4 & agecat == "(59,Inf]"))
write.csv(out, "tests/inference/r_survey.csv", row.names = FALSE, quote = FALSE)
