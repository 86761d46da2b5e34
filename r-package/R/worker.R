#' @rdname load_pipeline
#' @export
stop_worker <- function() {
  worker <- current_worker()
  if (!is.null(worker)) {
    the$workers[[as.character(Sys.getpid())]] <- NULL
    worker$process$kill()
    unlink(worker$folder, recursive = TRUE)
  }
  invisible()
}

current_worker <- function() {
  the$workers[[as.character(Sys.getpid())]]
}

# A worker that is alive, idle and up to date with R's environment variables.
ready_worker <- function() {
  worker <- current_worker()
  # In a long session, the system may have cleaned its temporary folder away.
  is_usable <- !is.null(worker) && dir.exists(worker$folder)
  if (is_usable && identical(worker$settings, worker_settings())) {
    finish_stopping(worker)
    if (worker$process$is_alive()) {
      return(worker)
    }
    inform("The Python worker had ended (", how_it_ended(worker), "). Starting another.")
  }
  stop_worker()
  start_worker()
}

start_worker <- function() {
  python <- find_python()
  worker <- new.env(parent = emptyenv())
  worker$settings <- worker_settings()
  worker$folder <- tempfile("ltxchain-worker-", tempdir(check = TRUE))
  worker$busy <- FALSE
  dir.create(worker$folder)
  # processx draws random ids, which would make a video's seed depend on when a worker started.
  worker$process <- withr::with_preserve_seed(processx::process$new(
    python, c("-m", "ltxchain.rbridge", worker$folder),
    stdin = "|", stdout = "|", stderr = file.path(worker$folder, "log"),
    wd = worker$folder, env = python_variables(TMPDIR = worker$folder), encoding = "UTF-8"
  ))
  the$workers[[as.character(Sys.getpid())]] <- worker
  on.exit(stop_worker())
  await_ready(worker, python)
  on.exit()
  worker
}

await_ready <- function(worker, python) {
  repeat {
    lines <- next_lines(worker)
    if (is.null(lines)) {
      abort(
        "setup", "ltxchain could not start in ", python, ". Run install_ltxchain(), or set ",
        "LTXCHAIN_PYTHON to a Python that has ltxchain with its extra 'r'.", log_tail(worker)
      )
    }
    for (line in lines[startsWith(lines, "version\t")]) {
      check_version(sub("version\t", "", line, fixed = TRUE), python)
    }
    if ("ready" %in% lines) break
  }
}

check_version <- function(theirs, python) {
  ours <- unname(getNamespaceVersion("ltxchain"))
  if (theirs != ours) {
    abort(
      "setup", "The R package is version ", ours, ", but ", python, " has ltxchain ", theirs,
      ". Install both from one source: give install_ltxchain() the checkout, wheel or git URL of ",
      "version ", ours, ", or point LTXCHAIN_PYTHON at a Python that has it."
    )
  }
}

# Waits briefly. NULL means that the worker has gone, and has nothing more to say.
next_lines <- function(worker) {
  alive <- worker$process$is_alive()
  worker$process$poll_io(200)
  lines <- worker$process$read_output_lines()
  if (alive || length(lines)) lines
}

how_it_ended <- function(worker) {
  status <- worker$process$get_exit_status()
  if (isTRUE(status < 0)) paste("signal", -status) else paste("exit status", status)
}

log_tail <- function(worker) {
  lines <- utils::tail(readLines(file.path(worker$folder, "log"), warn = FALSE), 8)
  if (length(lines)) paste(c("\nIts last output was:", lines), collapse = "\n  ")
}

worker_settings <- function() {
  variables <- Sys.getenv()
  unclass(variables)[grepl("^(LTXCHAIN_|HF_|CUDA_|HOME$)", names(variables))]
}
