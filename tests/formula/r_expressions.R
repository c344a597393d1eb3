# Writes r_expressions.json.xz: random expressions and formulas, with what R makes of them. Run it from this folder.
# Operators are strung together without brackets, so that only R's parser decides what they mean.
set.seed(1)
d <- data.frame(
  x = c(-2.5, 0.15, 1.25, NA, 3, -0.75, 0, 4.5, 2, -1, 0.5, 7.25),
  z = c(1.5, -2, NA, 0.25, 3, 2.5, -1.25, NA, 2, 0, 6, 0.35),
  age = c(23, 37, 41, 58, 19, 64, 30, 45, 72, 50, 28, 33),
  k = c(0, 1, 2, 5, NA, 2, 3, 0, 1, 4, 5, 3),
  flag = c(TRUE, FALSE, NA, TRUE, FALSE, FALSE, TRUE, TRUE, NA, FALSE, TRUE, FALSE),
  g = c("a", "b", "c", NA, "a", "d", "b", "c", "a", "b", "d", "a"),
  size = ordered(c("s", "l", "m", "s", "m", NA, "l", "s", "m", "l", "s", "m"), c("s", "m", "l", "xl"))
)
pick <- function(...) { choices <- list(...); choices[[sample(length(choices), 1)]] }
column <- function() pick("x", "z", "age", "k", "flag", "x", "age")
constant <- function() pick("2", "3", "10", "0.5", "1", "0", "4L", "TRUE", "1.5", "1e1")
inner <- function(depth) paste(pick(column(), column(), paste0("-", column())), if (runif(1) < 0.6) rest(depth))
atom <- function(depth) {
  if (depth == 0 || runif(1) < 0.6) return(if (runif(1) < 0.6) column() else constant())
  a <- inner(depth - 1)
  b <- chain(depth - 1)
  pick(
    sprintf("(%s)", a), sprintf("(%s)", b), sprintf("(%s)", a),
    sprintf("%s(%s)", pick("log", "sqrt", "abs", "floor", "ceiling", "sign", "trunc", "round", "log1p", "is.na",
                           "as.numeric", "as.integer"), a),
    sprintf("round(%s, 1)", a), sprintf("log(%s, %s)", a, pick("2", "base = 10", "3")),
    sprintf("%s(%s, %s)", pick("pmin", "pmax"), a, b),
    sprintf("ifelse(%s, %s, %s)", a, b, pick(chain(depth - 1), column(), "NA")),
    sprintf("ifelse(is.na(%s), %s, %s)", column(), constant(), a),
    sprintf("cut(%s, c(0, 1, 3, 50), labels = FALSE%s)", column_of_numbers(),
            pick("", ", right = FALSE", ", include.lowest = TRUE", ", right = FALSE, include.lowest = TRUE")),
    sprintf("(%s)", pick("g == 'a'", 'g != "b"', "g %in% c('a', 'c')", "!g %in% 'b'", "g < 'c'", "size >= 'm'",
                         "size == 'l'", "size < 'l'", "g %in% c('d', NA)", "ifelse(x > 0, g, 'b') == 'b'")),
    pick("as.numeric(size)", "as.numeric(factor(k))", "as.integer(relevel(factor(k), ref = 2))", "as.numeric(factor(g))",
         "as.numeric(relevel(factor(g), ref = 'c'))", "as.numeric(as.character(factor(age)))")
  )
}
column_of_numbers <- function() pick("x", "z", "k", "age")
operand <- function(depth) paste0(pick("", "", "", "", "", "", "-", "-", "+", "!"), atom(depth))
rest <- function(depth) {
  symbol <- pick("+", "-", "*", "*", "/", "^", "**", "%%", "%/%", "%in%", ">", "<=", "==", "!=", "&", "|")
  paste(symbol, switch(symbol, "%in%" = paste(pick("c(0, 2, 3)", "1:3", "-1:2"), pick("", "+ z", "* x")),
                       "/" = , "%%" = , "%/%" = pick("2", "10", "age", "-4", "0.5", "age^2"), operand(depth)))
}
chain <- function(depth) paste(c(operand(depth), replicate(sample(1:3, 1), rest(depth))), collapse = " ")

quoted <- function(text) paste0('"', gsub('"', '\\\\"', text), '"')
numbers <- function(v) paste0("[", paste(ifelse(is.na(v), "null", sprintf("%.12g", as.numeric(v))), collapse = ","), "]")
only_nan <- function(w) if (grepl("NaNs", conditionMessage(w))) invokeRestart("muffleWarning") else stop("R warns")
expressions <- list()
while (length(expressions) < 3000) {
  text <- gsub(" +", " ", chain(2))
  value <- tryCatch(withCallingHandlers(eval(parse(text = text)[[1]], d), warning = only_nan), error = function(e) NULL)
  if (grepl("(\\^|\\*\\*) -age", text)) next  # so near 0 that %% turns on the last bit
  if (nchar(text) < 110 && length(value) == 12 && all(abs(value) < 1e12, na.rm = TRUE) && length(unique(value)) > 1)
    expressions[[text]] <- sprintf("[%s,%s,%s]", quoted(text), tolower(is.logical(value)), numbers(value))
}

# The algebra of terms: each formula with its terms' labels, and whether it has an intercept.
term <- function(depth) if (depth == 0 || runif(1) < 0.65) pick("a", "b", "c", "d", "e") else
  sprintf(pick("(%s)", "(%s)", "(%s + f + g)^2"), terms_of(depth - 1))
terms_of <- function(depth)
  paste(c(term(depth), replicate(sample(1:3, 1), paste(pick("+", "+", "-", "*", ":", "/", "%in%"), term(depth)))),
        collapse = " ")
formulas <- list()
while (length(formulas) < 600) {
  text <- paste0("y ~ ", pick("", "", "", "0 + ", "-1 + "), terms_of(2), pick("", "", "", " - 1", " + 1", " + 0"))
  found <- terms(as.formula(text))
  if (nchar(text) < 80 && length(labels(found)))
    formulas[[text]] <- sprintf("[%s,%d,%s]", quoted(text), attr(found, "intercept"),
                                quoted(paste(labels(found), collapse = " ")))
}
cells <- function(v) if (is.numeric(v) || is.logical(v)) numbers(v) else
  paste0("[", paste(ifelse(is.na(v), "null", quoted(v)), collapse = ","), "]")
out <- xzfile("r_expressions.json.xz", "w")
cat(sprintf('{"data":{%s},\n"expressions":[%s],\n"formulas":[%s]}\n',
            paste0(quoted(names(d)), ":", sapply(d, cells), collapse = ","),
            paste(expressions, collapse = ",\n"), paste(formulas, collapse = ",\n")), file = out)
close(out)
