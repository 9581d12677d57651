#' Print the verdict of a validation
#'
#' @param x A result from [get_result()].
#' @param variable The name of your object, for the code in the advice.
#' @param ... Unused.
#' @return `x`, invisibly.
#' @export
print.biocv_result <- function(x, variable = "x", ...) {
  write_text <- function(text) writeLines(strwrap(translate_text(text, x, variable), getOption("width"), 2, 2))
  write_code <- function(lines) writeLines(sprintf("      %s", lines))
  topics <- c(x$verdict$verdict, list(Input = paste(unlist(x$verdict$params$preprocessing), collapse = " ")))
  for (topic in names(topics)[nzchar(topics)]) {
    writeLines(topic)
    if (topic == "Next") {
      for (advice in x$verdict$advice) {
        write_text(advice$text)
        write_code(vapply(advice$calls, format_call, "", result = x, variable = variable))
        if (!length(advice$calls)) write_code(translate_statement(advice$python, x, variable))
      }
    } else {
      for (line in strsplit(topics[[topic]], "\n", fixed = TRUE)[[1]]) {
        if (startsWith(line, "bcv.")) write_code(translate_statement(line, x, variable)) else write_text(line)
      }
    }
  }
  invisible(x)
}

FUNCTION_BY_TOOL <- c(
  validate = "validate_clusters", revalidate = "revalidate_clusters", merge = "merge_clusters",
  subcluster = "split_cluster", boundary = "test_boundary", markers = "find_markers", cut_tree = "cut_tree"
)

# Format a tool and its arguments as a line of R.
format_call <- function(call, result, variable) {
  arguments <- call$arguments[names(call$arguments) != "axis"]
  if (!is.null(arguments[["key"]])) arguments$key <- get_current_name(arguments$key, result)
  if (call$tool == "stability") { # a validation of the same labels measures it
    call$tool <- "validate"
    arguments <- list(keys = arguments$key, n_replicates = 10, out = paste0(arguments$key, "_stable"))
  }
  code <- deparse1(as.call(c(as.name(FUNCTION_BY_TOOL[[call$tool]]), str2lang(variable), arguments)), "")
  if (call$tool %in% c("markers", "boundary")) code else paste(variable, "<-", code)
}

# The verdict names a result's columns as they were called before a later call renamed them.
get_current_name <- function(name, result) {
  index <- match(name, get_column_names(result$original_name))
  if (is.na(index)) name else get_column_names(result$verdict$labels_column)[index]
}

STRING_PATTERN <- "'(?:[^'\\\\]|\\\\.)*'|\"(?:[^\"\\\\]|\\\\.)*\""

# Return the string literals of Python code, which R's parser reads too.
find_strings <- function(code) {
  vapply(regmatches(code, gregexpr(STRING_PATTERN, code, perl = TRUE))[[1]], str2lang, "", USE.NAMES = FALSE)
}

format_column <- function(name, variable) paste0(variable, "$", deparse(as.name(name), backtick = TRUE))

# The verdict's sentences name columns and arguments in Python's syntax.
translate_text <- function(text, result, variable) {
  columns <- gregexpr(paste0("adata\\.(obs|var)\\[(", STRING_PATTERN, ")\\]"), text, perl = TRUE)
  regmatches(text, columns) <- lapply(regmatches(text, columns), function(matches) {
    vapply(matches, function(match) format_column(get_current_name(find_strings(match), result), variable), "")
  })
  replacements <- c(
    "covariates=\\{'(\\w+)': ([^}]*)\\}" = "covariates = list(\\1 = \\2)",
    "covariates=\\{\\}" = "covariates = FALSE",
    "adata\\.layers\\['counts'\\]" = "the layer or assay \"counts\"",
    "tl\\.compare_embeddings" = "`biocv compare-embeddings`"
  )
  for (pattern in names(replacements)) text <- gsub(pattern, replacements[[pattern]], text)
  text
}

# Return the R code for advice that the verdict has only as Python code.
translate_statement <- function(code, result, variable) {
  out <- result$verdict$labels_column
  stored <- if (out == "biocv") variable else paste0(variable, ", out = ", deparse(out))
  matches <- function(pattern) isTRUE(grepl(pattern, code))
  if (matches("^(bcv\\.pl\\.|print\\(|result\\.eigengenes)")) {
    sprintf("write_report(%s)", stored)
  } else if (matches("^bcv\\.tl\\.cut_tree")) {
    arguments <- list(n_clusters = as.numeric(sub(".*n_clusters=([0-9]+).*", "\\1", code)), key = out)
    format_call(list(tool = "cut_tree", arguments = arguments), result, variable)
  } else if (matches("^result\\.annotation")) {
    sprintf("get_result(%s)$enrichment", stored)
  } else if (matches("^result\\.best_clusters")) {
    sprintf("subset(get_clusters(%s), trusted)", stored)
  } else if (matches("astype\\(str\\)\\.replace")) {
    names <- find_strings(code)
    arguments <- utils::modifyList(result$options, list(keys = names[1]))
    c(
      sprintf('%s <- sub("^", "group ", %s)', format_column(names[1], variable), format_column(names[2], variable)),
      format_call(list(tool = "validate", arguments = arguments), result, variable)
    )
  } else {
    character()
  }
}
