#' Read a stored validation
#'
#' These functions read what [validate_clusters()] stored in the object. They do not run the
#' command, so they also work after `saveRDS()` and `readRDS()` on a machine without it.
#'
#' @param x An object that [validate_clusters()] returned.
#' @param out The name of the result. By default the latest one.
#' @return A data frame, with a row for each:
#' * `get_clusters()`: recommended cluster, with its `grade`, whether it is `trusted`, and the `cause`
#'   if it is not;
#' * `get_hierarchy()`: node of the cluster tree, with its `parent`;
#' * `get_boundaries()`: tested pair of clusters;
#' * `get_markers()`: marker gene of a cluster;
#' * `get_labels()`: observation, with its labels in each candidate, its `silhouette` width and its
#'   `stability`;
#' * `get_candidates()`: candidate clustering, with its indices.
#'
#' `get_result()` returns a list of those tables and of `flags`, `replication`, `enrichment` and the
#' `verdict`. Printing it shows the verdict and the advice.
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' x <- validate_clusters(SeuratObject::pbmc_small, quiet = TRUE)
#' subset(get_clusters(x), trusted)
#' head(get_markers(x))
#' get_result(x)
#' }
#' @export
get_result <- function(x, out = NULL) {
  results <- get_results(x)
  if (!length(results)) raise_error("`x` has no biocv result. Run x <- validate_clusters(x) first.")
  name <- if (is.null(out)) names(results)[length(results)] else check_choice("out", out, names(results))
  result <- results[[name]]
  if (nrow(result$labels) != nrow(get_metadata(x)) || !has_unedited_columns(x, name)) {
    warning(
      "The observations or labels of `x` changed after the result ", quote_names(name),
      " was stored. It describes the earlier ones.",
      call. = FALSE
    )
  }
  result
}

#' @rdname get_result
#' @export
get_clusters <- function(x, out = NULL) get_result(x, out)$clusters

#' @rdname get_result
#' @export
get_hierarchy <- function(x, out = NULL) get_result(x, out)$hierarchy

#' @rdname get_result
#' @export
get_boundaries <- function(x, out = NULL) get_result(x, out)$boundaries

#' @rdname get_result
#' @export
get_markers <- function(x, out = NULL) get_result(x, out)$markers

#' @rdname get_result
#' @export
get_labels <- function(x, out = NULL) get_result(x, out)$labels

#' @rdname get_result
#' @export
get_candidates <- function(x, out = NULL) get_result(x, out)$candidates

#' Write the HTML report of a stored validation
#'
#' @inheritParams get_result
#' @param path The file to write. An existing file is replaced.
#' @return `path`, invisibly.
#' @examplesIf !is.null(find_command(required = FALSE)) && requireNamespace("SeuratObject")
#' \donttest{
#' x <- validate_clusters(SeuratObject::pbmc_small, quiet = TRUE)
#' write_report(x, file.path(tempdir(), "report.html"))
#' }
#' @export
write_report <- function(x, path = "report.html", out = NULL) {
  report <- memDecompress(get_result(x, out)$report, "gzip")
  if (!dir.exists(dirname(path))) raise_error("The directory of `path`, ", quote_names(dirname(path)), ", does not exist.")
  writeBin(report, path)
  invisible(path)
}
