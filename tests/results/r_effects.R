# Writes r_effects.csv. From the repository's root:
#   python -c "from tests.data import mixed; print(mixed().to_csv())" | Rscript tests/results/r_effects.R
suppressMessages({library(emmeans); library(car); library(sandwich)})
df <- read.csv("stdin", stringsAsFactors = TRUE)
out <- NULL
keep <- function(case, a, b) out <<- rbind(out, data.frame(case, a = signif(a, 11), b = signif(b, 11)))
numbers <- function(case, x) { s <- as.data.frame(x); keep(case, s[[which(names(s) == "SE") - 1]], s$SE) }
terms_of <- function(case, m, V) {
  a <- if (inherits(m, "glm")) Anova(m, vcov. = V, test.statistic = "Wald") else Anova(m, vcov. = V)
  a <- a[rownames(a) != "Residuals", ]
  keep(case, if (inherits(m, "glm")) a$Chisq else a$F * a$Df, a$Df)
}
exact <- glm.control(epsilon = 1e-13, maxit = 100)

m <- lm(y ~ g * h + g * x + z, df)
V <- vcovHC(m, "HC3")
numbers("means", emmeans(m, ~ g, vcov. = V, weights = "proportional"))
numbers("pairs", contrast(emmeans(m, ~ g, vcov. = V, weights = "proportional"), "revpairwise"))
numbers("at", contrast(emmeans(m, ~ g | h, at = list(x = 1), vcov. = V), "trt.vs.ctrl"))
numbers("trends", emtrends(m, ~ g, var = "x", vcov. = V))
terms_of("anova", m, V)
terms_of("anova clustered", m, vcovCL(m, ~ id, type = "HC1"))
m <- lm(y ~ g * h * x + poly(z, 2), df, weights = w)
terms_of("anova weighted", m, vcovHC(m, "HC3"))

m <- glm(cost ~ g * h + x, quasipoisson, df, control = exact)
V <- sandwich(m)
grid <- emmeans(m, ~ g | h, at = list(x = 0.5), vcov. = V, type = "response")
numbers("log means", grid)
numbers("ratios", contrast(grid, "trt.vs.ctrl"))
numbers("log differences", contrast(regrid(grid), "trt.vs.ctrl"))
terms_of("anova log", m, V)
write.csv(out, "tests/results/r_effects.csv", row.names = FALSE)
