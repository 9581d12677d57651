list_temporary_files <- function() list.files(tempdir(), "^biocv-")

test_that("a missing command gives one message on how to install it", {
  withr::local_options(biocv.command = "no-such-command")
  expect_error(validate_clusters(diag(3)), "uv tool install", class = "biocv_error")
})

test_that("arguments reach the command as text, and its error is raised", {
  local_command(c('printf "%s\\n" "$@" >&2', "exit 2"))
  error <- expect_error(class = "biocv_error", validate_clusters(
    diag(3),
    keys = c("-a b", "$(echo \u00e9) \"'"), covariates = list(batch = c("x", "y")), markers = FALSE, rng = 1e5
  ))
  expect_identical(strsplit(conditionMessage(error), "\n")[[1]][3:8], c(
    "--keys=-a b", "--keys=$(echo \u00e9) \"'", "--covariates=batch=x", "--covariates=batch=y", "--no-markers", "--rng=100000"
  ))
  expect_length(list_temporary_files(), 0)
})

test_that("an interrupt ends the command and its workers, and removes its files", {
  # R 4.5 keeps ignoring SIGINT (the bit of value 2) if a shell started it in the background.
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status")
  skip_if(any(grepl("^SigIgn:.*[2367abef]$", status)), "SIGINT is ignored")
  heartbeat <- withr::local_tempfile()
  local_command(c(
    paste("(while true; do echo >>", shQuote(heartbeat), "; sleep 0.05; done) &"),
    "sleep 0.3", paste("kill -INT", Sys.getpid()), "sleep 10"
  ))
  expect_identical(tryCatch(validate_clusters(diag(3)), interrupt = function(condition) "interrupted"), "interrupted")
  unlink(heartbeat)
  Sys.sleep(0.3)
  expect_false(file.exists(heartbeat))
  expect_length(list_temporary_files(), 0)
})

test_that("quoted fields stay text, and others get their type", {
  path <- withr::local_tempfile()
  lines <- c('"id","n","ok"', '"01",1.5,True', '"NA",,', '"\'=a, ""b""\n\u00e9",inf,False', ",2,True", '"",3,True')
  writeLines(lines, path, useBytes = TRUE)
  expect_identical(read_table(dirname(path), basename(path)), data.frame(
    id = c("01", "NA", '=a, "b"\n\u00e9', NA, ""), n = c(1.5, NA, Inf, 2, 3), ok = c(TRUE, NA, FALSE, TRUE, TRUE)
  ))
})
