#' Find clusters and test which can be trusted
#'
#' Clusters the cells, or evaluates your own labels, and tests each cluster. By default it uses the
#' object's own neighbour graph, in the reduction and dimensions that `FindNeighbors()` was given.
#' Without a graph it uses the PCA, and without that it preprocesses the counts.
#'
#' @param x A Seurat object, a SingleCellExperiment, or a matrix with genes in rows.
#' @param keys Names of metadata columns with labels to evaluate, instead of clustering. For a
#'   Seurat object, `"ident"` is `Idents(x)`.
#' @param reference A metadata column, or a file of gene sets, to compare the clusters with. It
#'   does not influence the recommendation.
#' @param ... Further flags of the command, with `_` for `-`, such as `resolutions = c(0.5, 1)`,
#'   `covariates = list(donor = "patient")`, `mask = "is_singlet"`, `markers = FALSE` or `rng = 1`.
#'   `biocv validate --help` lists them.
#' @param assay The assay to use instead of the default assay, or instead of `logcounts`.
#' @param reduction,dims The reduction to use, and its dimensions. A graph is then built in them.
#' @param graph The stored graph to use, such as `"wsnn"`.
#' @param metadata For a matrix, a data frame with a row for each observation.
#' @param axis For a matrix, `"obs"` (the default) clusters its columns, and `"var"` its rows.
#' @param out The name of the result, and the prefix of the new columns. If an earlier call with
#'   other arguments used it, that result and its columns are kept with a numeric suffix.
#' @param quiet If `TRUE`, the verdict is not printed.
#' @return `x` with three factor columns, each nested in the one before: `biocv_population`, `biocv`
#'   (the recommended level) and `biocv_fine`. The result is stored in `Misc(x, "biocv")` or
#'   `metadata(x)$biocv`, from which [get_clusters()] and [write_report()] read it. For a matrix, a
#'   data frame with those columns, which every function of this package accepts as `x`.
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' x <- validate_clusters(SeuratObject::pbmc_small)
#' table(x$biocv, x$letter.idents)
#' get_clusters(x)
#'
#' x <- validate_clusters(x, keys = "RNA_snn_res.1", out = "seurat")
#' }
#' @export
validate_clusters <- function(x, keys = NULL, reference = NULL, ..., assay = NULL, reduction = NULL,
                              dims = NULL, graph = NULL, metadata = NULL, axis = NULL,
                              out = "biocv", quiet = FALSE) {
  # The advice applies to the returned object, which for a matrix is not the input.
  variable <- if (is_bare_matrix(x)) "x" else get_variable_name(substitute(x))
  options <- Filter(Negate(is.null), list(
    keys = keys, reference = reference, ...,
    assay = assay, reduction = reduction, dims = dims, graph = graph, out = out
  ))
  add_validation("validate", as_container(x, metadata, axis), options, variable, quiet)
}

#' Repeat a validation without its artefacts, or after integration
#'
#' Clusters again with the settings of a stored result. The advice of [validate_clusters()] says
#' when to use it.
#'
#' @inheritParams validate_clusters
#' @param key The name of the stored result.
#' @param ... Flags of `biocv revalidate`: `drop_artefacts = TRUE` leaves out doublets and debris, and
#'   `integrate = TRUE` corrects the batches with Harmony.
#' @param out The name of the new result, and the prefix of the new columns.
#' @return `x` with the new columns and result, as from [validate_clusters()].
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' x <- validate_clusters(SeuratObject::pbmc_small, keys = "groups")
#' x <- revalidate_clusters(x, out = "search")
#' }
#' @export
revalidate_clusters <- function(x, key = "biocv", ..., out = paste0(key, "_repeated"), quiet = FALSE) {
  variable <- get_variable_name(substitute(x))
  if (is.null(find_steps(x, check_choice("key", key, names(get_results(x)))))) {
    raise_error("The observations or labels of ", quote_names(key), " have changed. Run validate_clusters() again.")
  }
  add_validation("revalidate", x, list(key = key, ..., out = out), variable, quiet)
}

get_variable_name <- function(expression) if (is.name(expression)) deparse(expression, backtick = TRUE) else "x"

add_validation <- function(tool, x, options, variable, quiet) {
  x <- release_result_name(x, options)
  steps <- plan_steps(tool, x, options)
  result <- run_steps(x, steps, function(directory) read_validation(directory, x, options))
  name <- steps[[length(steps)]]$options$out <- result$verdict$labels_column
  result$steps <- steps
  x <- set_columns(x, result$labels[get_column_names(name)])
  results <- as.list(get_results(x))
  x <- set_results(x, c(results[names(results) != name], stats::setNames(list(result), name)))
  if (!quiet) print(result, variable = variable)
  x
}

get_column_names <- function(out) paste0(out, c("", "_population", "_fine"))

# Return whether the columns of the result `name` still have its labels. `x` may be a subset.
has_unedited_columns <- function(x, name) {
  labels <- get_results(x)[[name]]$labels
  rows <- match(get_observation_names(x), rownames(labels))
  is_unedited <- function(column) {
    identical(as.character(get_metadata(x)[[column]]), as.character(labels[[column]][rows]))
  }
  all(vapply(get_column_names(name), is_unedited, NA))
}

# Remove the earlier result called `options$out` if it is from the same call, or else rename it.
# Columns that were edited or are inputs stay, and the command then chooses another name or refuses.
release_result_name <- function(x, options) {
  out <- options$out
  results <- get_results(x)
  columns <- get_column_names(out)
  is_input <- any(columns %in% unlist(options[names(options) != "out"]))
  if (is.null(results[[out]]) || is_input || !has_unedited_columns(x, out)) return(x)
  is_same_call <- identical(results[[out]]$options, options) &&
    identical(rownames(results[[out]]$labels), get_observation_names(x))
  if (!is_same_call) {
    used_names <- c(names(results), colnames(get_metadata(x)))
    name <- setdiff(paste0(out, "_", seq_len(length(used_names) + 1)), used_names)[1]
    new_columns <- get_column_names(name)
    x <- set_columns(x, stats::setNames(as.list(get_metadata(x)[columns]), new_columns))
    names(results[[out]]$labels)[match(columns, names(results[[out]]$labels))] <- new_columns
    results[[out]]$verdict$labels_column <- name
    results[[out]]$steps[[length(results[[out]]$steps)]]$options$out <- name
    results[[out]]$derived <- NULL
    results[[name]] <- results[[out]]
    message("The earlier result ", quote_names(out), " and its columns are now called ", quote_names(name), ".")
  }
  results[[out]] <- NULL
  set_results(remove_columns(x, columns), results)
}

read_validation <- function(directory, x, options) {
  verdict <- jsonlite::parse_json(read_utf8(directory, "verdict.json"))
  table_names <- c("candidates", "clusters", "hierarchy", "boundaries", "flags", "replication", "markers", "enrichment")
  tables <- lapply(stats::setNames(paste0(table_names, ".csv"), table_names), read_table, directory = directory)
  # The file has the clusters of every candidate. The verdict has the recommended ones.
  clusters <- tables$clusters[tables$clusters$candidate == verdict$best, names(tables$clusters) != "candidate"]
  rownames(clusters) <- clusters$cluster <- as.character(clusters$cluster)
  if (!is.null(verdict$reference)) {
    for (name in c("name", "share")) {
      clusters[[name]] <- unlist(lapply(verdict$clusters, function(row) if (is.null(row[[name]])) NA else row[[name]]))
    }
  }
  clusters$cause <- as.character(clusters$cause) # a column without any value was read as logical
  tables$hierarchy$cause <- as.character(tables$hierarchy$cause)
  tables$clusters <- clusters
  rownames(tables$hierarchy) <- tables$hierarchy$node

  labels <- read_labels(directory, x)
  is_label <- !vapply(labels, is.double, NA) | names(labels) %in% get_column_names(verdict$labels_column)
  labels[is_label] <- lapply(labels[is_label], as_cluster_factor)
  labels[[verdict$labels_column]] <- as_cluster_factor(labels[[verdict$labels_column]], clusters$cluster)
  verdict[c("clusters", "hierarchy", "flags", "replication")] <- NULL
  report <- memCompress(charToRaw(read_utf8(directory, "report.html")), "gzip")
  structure(
    c(tables, list(labels = labels, verdict = verdict, report = report, options = options, original_name = verdict$labels_column)),
    class = "biocv_result"
  )
}
