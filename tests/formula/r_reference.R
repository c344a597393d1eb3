# Writes r_reference.csv (the data, then lm's predictions for each formula). Run it from this folder.
# The model is fitted on the first 40 rows, and the last 5 are new, some beyond the training range.
set.seed(1)
n <- 45
d <- data.frame(x = round(runif(n, 1, 9), 3), z = round(rnorm(n), 3), k = rep(c(1, 2, 5), 15),
                g = rep(c("a", "b", "c", "d", "b"), 9), unit.price = round(rexp(n), 3),
                `unit cost` = round(runif(n), 3), check.names = FALSE)
d$x[44:45] <- c(0.2, 11)
d$y <- round(2 + d$x + rexp(n) * 3, 3)
formulas <- c(
  "y ~ .", "y ~ . - g", "y ~ (. - g - k)^2", "log(y) ~ log(x) + sqrt(x) + exp(z)", "y ~ log(x, 2) + log1p(unit.price)",
  "y ~ scale(x) * z", "y ~ 0 + scale(x)", "y ~ 0 + scale(x, center = FALSE)", "y ~ poly(x, 3)", "y ~ 0 + poly(x, 2)",
  "y ~ poly(x, 2, raw = TRUE)", "y ~ poly(x, 2):z", "y ~ ns(x, 3)", "y ~ 0 + ns(x, df = 4)", "y ~ ns(x, 2) * factor(k)",
  "y ~ ns(x, knots = c(3, 6), Boundary.knots = c(2, 8))", "y ~ bs(x, df = 5)", "y ~ bs(x, degree = 2, knots = c(4))",
  "y ~ factor(k) + as.factor(g)", 'y ~ relevel(factor(g), ref = "b") + x', "y ~ x + offset(2 * z)",
  "y ~ unit.price + `unit cost`", "y ~ log(`unit cost`):unit.price", "y ~ x + I(x^2) + I(-z^2)", "y ~ I(x^-1) + I(2^z)",
  "y ~ (x + z + g)^2", "y ~ x * z - x:z", "y ~ g / x", "y ~ g + x %in% g", "y ~ x + -1", "y ~ -1 + g", "y ~ x + 0",
  "y ~ I(x > 3 & z < 0.5) + I(!(k == 2) | z > 1)", "y ~ I((x > 3) + (z > 0))", 'y ~ I(g %in% c("a", "c")) + I(k %% 2)',
  "y ~ pmin(x, 5) + ifelse(z > 0, z, 0) + as.numeric(k > 1)", "y / x ~ z", "y ~ cut(x, c(0, 3, 6, 12))"
)
library(splines)
predictions <- sapply(formulas, function(f) suppressWarnings(predict(lm(as.formula(f), d[1:40, ]), d)))
write.csv(cbind(d, signif(predictions, 12)), "r_reference.csv", row.names = FALSE)
