#' @section The worker:
#' The first call starts a Python process, which stays so that models stay loaded. It ends with R,
#' or with [stop_worker()]. It is also replaced when you change `HOME`, or an environment variable
#' that starts with `LTXCHAIN_`, `HF_` or `CUDA_`, such as `HF_TOKEN`.
#'
#' Ctrl-C returns to the prompt at once. The render stops at the end of its step, and keeps its
#' finished chunks: the same call, with the same `output` and `seed`, goes on from there.
#'
#' @section Conditions:
#' Warnings have the class `ltxchain_warning`. Errors have the class `ltxchain_error`, and most
#' have one of these as well:
#'
#' * `ltxchain_input_error`: an argument is wrong, and the field `argument` names it.
#' * `ltxchain_memory_error`: the job does not fit the device or the RAM.
#' * `ltxchain_worker_error`: the worker died. The next call starts another.
#' * `ltxchain_setup_error`: the Python half is missing, broken or of another version.
#' @keywords internal
"_PACKAGE"

the <- new.env(parent = emptyenv())

.onLoad <- function(...) {
  the$workers <- list() # by R's process id, so that a forked R never writes to its parent's
  the$pipelines <- 0L # how many have been loaded
  the$session <- new.env(parent = emptyenv()) # A saved pipeline comes back with a mere copy of it.
}

.onUnload <- function(...) {
  stop_worker()
}
