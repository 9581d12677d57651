#' Find the biocv command
#'
#' The package computes nothing itself: it runs the `biocv` command of the Python package. It uses
#' the option `biocv.command`, else the environment variable `BIOCV_COMMAND`, else `biocv` on the
#' `PATH`.
#'
#' @param required If `TRUE`, a missing command is an error that says how to install it.
#' @return The path of the command, or `NULL` if it is missing and not `required`.
#' @examples
#' find_command(required = FALSE)
#' @export
find_command <- function(required = TRUE) {
  command <- getOption("biocv.command", Sys.getenv("BIOCV_COMMAND", "biocv"))
  path <- unname(Sys.which(path.expand(command)))
  if (nzchar(path)) return(path)
  if (!required) return(NULL)
  raise_error(
    "The command ", quote_names(command), " was not found. To install it, run\n",
    "    uv tool install --python 3.14 .\n",
    "in a clone of biocv (or `pip install .` with Python 3.14), and restart R. If it is already ",
    "installed, set options(biocv.command = \"/path/to/biocv\")."
  )
}

# Run each of `commands`, a list of a tool and its flags, on the result of the one before, and the
# first on `input`. Return `read_output(output_directories)`. All files, including the child's own
# temporary files, are in one directory, which is removed on any exit.
run_commands <- function(commands, input, read_output) {
  executable <- find_command()
  directory <- tempfile("biocv-")
  dir.create(directory)
  on.exit(unlink(directory, recursive = TRUE))

  output_directories <- file.path(directory, seq_along(commands))
  input_paths <- c(file.path(directory, paste0(class(input)[1], ".rds")), file.path(output_directories, "result.h5ad"))
  write_uncompressed(input, input_paths[1])
  for (index in seq_along(commands)) {
    arguments <- append(commands[[index]], input_paths[index], after = 1)
    run_process(executable, arguments, output_directories[index])
  }
  read_output(output_directories)
}

run_process <- function(executable, arguments, output_directory) {
  arguments <- enc2utf8(c(arguments, paste0("--output=", output_directory)))
  Encoding(arguments) <- "unknown" # or a locale that is not UTF-8 would escape the characters
  log_path <- paste0(output_directory, ".log")
  process <- processx::process$new(
    executable, arguments,
    stderr = log_path,
    env = c("current", TMPDIR = dirname(output_directory), PYTHONUTF8 = "1", NO_COLOR = "1"),
    cleanup_tree = TRUE
  )
  on.exit(process$kill_tree())
  process$wait()

  log <- paste(readLines(log_path, encoding = "UTF-8", warn = FALSE), collapse = "\n")
  status <- process$get_exit_status()
  exit_text <- paste0("`biocv ", arguments[1], "` exited with status ", status, ".")
  if (!dir.exists(output_directory) || status < 0 || status == STATUS_ERROR) {
    raise_error(if (nzchar(log)) log else exit_text)
  }
  if (nzchar(log)) message(log)
  if (status != 0) warning("A check failed: ", exit_text, call. = FALSE)
}

STATUS_ERROR <- 2L

# saveRDS would convert every number to big-endian.
write_uncompressed <- function(object, path) {
  connection <- file(path, "wb")
  on.exit(close(connection))
  serialize(object, connection, xdr = FALSE)
}

# Convert named arguments to flags. With "=", a value that starts with "-" is not taken for a flag.
format_flags <- function(options) {
  options <- Filter(Negate(is.null), options)
  if (length(options) && (is.null(names(options)) || !all(nzchar(names(options))))) {
    raise_error("Every argument in `...` must have a name.")
  }
  flags <- Map(function(name, value) {
    flag <- gsub("_", "-", name, fixed = TRUE)
    if (isTRUE(value)) return(paste0("--", flag))
    if (isFALSE(value) || !length(value)) return(paste0("--no-", flag))
    if (name %in% ASSIGNMENT_OPTIONS && !is.null(names(value))) {
      value <- paste0(rep(names(value), lengths(value)), "=", unlist(value))
    }
    if (!is.atomic(value) || anyNA(value)) {
      raise_error("`", name, "` must be TRUE, FALSE, or a vector of numbers or strings without NA.")
    }
    if (is.numeric(value)) value <- sprintf("%.15g", value)
    # The command replaces "/" in column names, because an h5ad file cannot store it.
    if (name %in% COLUMN_OPTIONS) value <- gsub("/", "_", value, fixed = TRUE)
    paste0("--", flag, "=", enc2utf8(as.character(value)))
  }, names(options), options)
  as.character(unlist(flags))
}

ASSIGNMENT_OPTIONS <- c("covariates", "options")
COLUMN_OPTIONS <- c("key", "keys", "mask", "covariates", "clinical", "strata")

# Read a table from the command. It quotes every string and nothing else, so "01" and "NA" are text.
read_table <- function(directory, file_name) {
  # Prefix each quoted field with a marker, since read.csv does not report which were quoted.
  text <- gsub('"([^"]*+(?:""[^"]*+)*+)"', '"s\\1"', read_utf8(directory, file_name), perl = TRUE, useBytes = TRUE)
  connection <- rawConnection(charToRaw(text))
  on.exit(close(connection))
  header <- scan(connection, "", sep = ",", quote = '"', nlines = 1, quiet = TRUE, encoding = "UTF-8")
  fields <- scan(
    connection, rep(list(""), length(header)),
    sep = ",", quote = '"', na.strings = "", quiet = TRUE, encoding = "UTF-8"
  )
  list2DF(stats::setNames(lapply(fields, parse_column), parse_strings(header)))
}

read_utf8 <- function(directory, file_name) {
  path <- file.path(directory, file_name)
  text <- rawToChar(readBin(path, "raw", file.size(path)))
  Encoding(text) <- "UTF-8"
  text
}

parse_column <- function(fields) {
  if (any(startsWith(fields, "s"), na.rm = TRUE)) return(parse_strings(fields))
  if (all(fields %in% c("True", "False", NA))) return(fields == "True")
  utils::type.convert(fields, as.is = TRUE)
}

# Remove the marker, and the apostrophe that keeps a spreadsheet from evaluating a formula.
parse_strings <- function(fields) {
  strings <- substring(fields, 2L, .Machine$integer.max)
  rows <- which(startsWith(strings, "'"))
  replace(strings, rows, sub("^'(?=['\\s]*[-=+@])", "", strings[rows], perl = TRUE))
}

raise_error <- function(...) stop(errorCondition(paste0(...), class = "biocv_error"))

quote_names <- function(names) {
  if (length(names)) paste(encodeString(names, quote = '"'), collapse = ", ") else "none"
}
