#' @rdname load_pipeline
#' @export
stop_worker <- function() {
  for (role in c("models", "files")) end_worker(current_worker(role))
  invisible()
}

# By R's process id, so that a forked R never writes to its parent's.
worker_key <- function(role) {
  paste(Sys.getpid(), role)
}

current_worker <- function(role = "models") {
  the$workers[[worker_key(role)]]
}

# Its unanswered calls get `error` as their reply.
end_worker <- function(worker, error = NULL) {
  if (is.null(worker)) {
    return(invisible())
  }
  error <- error %||% new_error("worker", "The worker was stopped. Finished chunks are kept.")
  if (identical(the$workers[[worker$key]], worker)) the$workers[[worker$key]] <- NULL
  worker$process$kill()
  for (call in worker$calls) {
    if (!take_reply(call)) {
      call$reply <- if (call$stopping) list(cancelled = TRUE) else list(error = error)
    }
  }
  worker$calls <- list()
  unlink(worker$folder, recursive = TRUE)
}

# A worker that is alive and up to date with R's environment variables. It may still be starting.
usable_worker <- function(role = "models") {
  worker <- current_worker(role)
  # In a long session, the system may have cleaned its temporary folder away.
  if (!is.null(worker) && dir.exists(worker$folder)) {
    if (!worker$process$is_alive()) {
      inform("The Python worker had ended (", how_it_ended(worker), "). Starting another.")
      end_worker(worker, death_of(worker))
    } else if (identical(worker$settings, worker_settings())) {
      return(worker)
    } else if (has_jobs(worker)) {
      abort(
        "worker", "An environment variable has changed, which needs a new worker, and a render is ",
        "running in the background. Wait for that render or cancel it, and call again."
      )
    }
  }
  end_worker(worker)
  start_worker(role)
}

start_worker <- function(role) {
  worker <- list2env(parent = emptyenv(), list(
    key = worker_key(role), python = find_python(), settings = worker_settings(),
    folder = tempfile("ltxchain-worker-", tempdir(check = TRUE)),
    ready = FALSE, numbered = 0L, calls = list()
  ))
  dir.create(worker$folder)
  # A job holds its worker, and may be saved. processx would keep any `env`, with all its tokens.
  withr::local_envvar(changed_variables(TMPDIR = worker$folder, LTXCHAIN_TOKEN = NA))
  # processx draws random ids, which would make a video's seed depend on when a worker started.
  worker$process <- withr::with_preserve_seed(processx::process$new(
    worker$python, c("-m", "ltxchain.rbridge", worker$folder),
    stdin = "|", stdout = "|", stderr = file.path(worker$folder, "log"),
    wd = worker$folder, encoding = "UTF-8"
  ))
  the$workers[[worker$key]] <- worker
  worker
}

# Writing to a worker that has just died fails, and collect() then says how it died.
tell <- function(worker, order, number) {
  try(worker$process$write_input(paste0(order, " ", number, "\n")), silent = TRUE)
}

# NULL means that the worker has gone, and has nothing more to say.
next_lines <- function(worker, milliseconds) {
  alive <- worker$process$is_alive()
  worker$process$poll_io(milliseconds)
  lines <- worker$process$read_output_lines()
  if (alive || length(lines)) lines
}

version_mismatch <- function(worker, lines) {
  theirs <- sub("^version\t", "", grep("^version\t", lines, value = TRUE))
  ours <- own_version()
  if (length(theirs) && theirs[1] != ours) {
    new_error(
      "setup", "The R package is version ", ours, ", but ", worker$python, " has ltxchain ",
      theirs[1], ". Install both from one source: give install_ltxchain() the checkout, wheel or ",
      "git URL of version ", ours, ", or point LTXCHAIN_PYTHON at a Python that has it."
    )
  }
}

death_of <- function(worker) {
  if (!worker$ready) {
    return(new_error(
      "setup", "ltxchain could not start in ", worker$python, ". Run install_ltxchain(), or set ",
      "LTXCHAIN_PYTHON to a Python that has ltxchain with its extra 'r'.", log_tail(worker)
    ))
  }
  ending <- how_it_ended(worker)
  new_error(
    "worker", "The Python worker died (", ending, "). ",
    if (ending == "signal 9") "The system may have run out of memory: if so, set a lower `ram`. ",
    "Finished chunks are kept, and the next call starts a new worker.", log_tail(worker)
  )
}

how_it_ended <- function(worker) {
  status <- worker$process$get_exit_status()
  if (isTRUE(status < 0)) paste("signal", -status) else paste("exit status", status)
}

log_tail <- function(worker) {
  log <- file.path(worker$folder, "log")
  lines <- if (file.exists(log)) utils::tail(readLines(log, warn = FALSE), 8)
  if (length(lines)) paste(c("\nIts last output was:", lines), collapse = "\n  ")
}

worker_settings <- function() {
  variables <- unclass(Sys.getenv())
  pattern <- "^(LTXCHAIN_(?!TOKEN$|SERVER$)|HF_|CUDA_|XDG_|HOME$)"
  rlang::hash(variables[grepl(pattern, names(variables), perl = TRUE)])
}
