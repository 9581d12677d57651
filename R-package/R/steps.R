# A step is a tool and its options. A follow-up command takes its settings from the result that an
# earlier one stored in result.h5ad. That file has all the data, so it is not kept: each result
# records its steps instead, and a follow-up repeats them. They are seeded, so the labels recur.

SELECTION_OPTIONS <- c("assay", "reduction", "dims", "graph")
INHERITING_TOOLS <- c("validate", "revalidate", "boundary", "merge", "subcluster")

run_tool <- function(tool, x, options, read_output) run_steps(x, plan_steps(tool, x, options), read_output)

# Return the steps that made the labels which `tool` is given, if it needs them, and its own step.
plan_steps <- function(tool, x, options) {
  options <- Filter(Negate(is.null), options)
  key <- unlist(options[c("key", "keys")], use.names = FALSE)
  has_own_data <- any(names(options) %in% c(SELECTION_OPTIONS, "use"))
  earlier_steps <- NULL
  if (tool %in% INHERITING_TOOLS && length(key) == 1 && !has_own_data) {
    earlier_steps <- find_steps(x, key)
    if (is.null(earlier_steps) && key %in% names(get_results(x))) {
      message("The observations or labels of ", quote_names(key), " have changed, so its settings are not reused.")
    }
  }
  # A check that only sets the exit status has already been reported.
  earlier_steps <- lapply(earlier_steps, utils::modifyList, list(options = list(min_trusted = NULL, check_r = NULL)))
  c(earlier_steps, list(list(tool = tool, options = options)))
}

# Return the steps that made `column`, or NULL if they are unknown or its labels have changed.
find_steps <- function(x, column) {
  for (result in rev(get_results(x))) {
    source <- result$derived[[column]]
    if (column %in% get_column_names(result$verdict$labels_column)) {
      source <- list(labels = result$labels[[column]], steps = result$steps)
    }
    is_current <- identical(rownames(result$labels), get_observation_names(x)) &&
      identical(as.character(source$labels), as.character(get_metadata(x)[[column]]))
    if (!is.null(source) && is_current) return(source$steps)
  }
  NULL
}

# Record the steps of a column that was derived from a validation, with the latest result.
record_steps <- function(x, column, steps) {
  results <- get_results(x)
  results[[length(results)]]$derived[[column]] <- list(labels = get_metadata(x)[[column]], steps = steps)
  set_results(x, results)
}

# Run `steps` on `x`, and return `read_output` of the last one's output directory.
run_steps <- function(x, steps, read_output) {
  repeated_names <- vapply(steps[-length(steps)], function(step) step$options$out, "")
  options <- steps[[1]]$options
  input <- extract_input(
    remove_columns(x, unlist(lapply(repeated_names, get_column_names))),
    options[names(options) %in% SELECTION_OPTIONS],
    unlist(lapply(steps, function(step) step$options[c("key", "keys", "reference")]))
  )
  run_commands(lapply(steps, format_command, x = x), input, function(directories) {
    if (index <- length(repeated_names)) {
      name <- repeated_names[index]
      if (!identical(as.character(read_labels(directories[index], x)[[name]]), as.character(get_metadata(x)[[name]]))) {
        raise_error("The data of `x` changed after ", quote_names(name), " was computed. Run validate_clusters() again.")
      }
    }
    read_output(directories[length(directories)])
  })
}

# Return the tool and its flags. `extract_input` has applied `assay` and `dims`.
format_command <- function(step, x) {
  options <- step$options
  if (!is.null(options[["reduction"]])) {
    options$use <- paste0("X_", tolower(sub("^X_", "", gsub("/", "_", options$reduction, fixed = TRUE))))
  }
  options$neighbors_key <- c(options[["graph"]], options[["neighbors_key"]])
  options[SELECTION_OPTIONS] <- NULL
  if (isTRUE(options[["reference"]] %in% colnames(get_metadata(x)))) {
    options$reference <- gsub("/", "_", options$reference, fixed = TRUE)
  }
  if (get_axis(x) == "var") options$axis <- "var"
  c(step$tool, format_flags(options))
}
