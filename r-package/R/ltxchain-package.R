#' @section Where it renders:
#' The real model needs an NVIDIA card, under Linux or Windows. On such a machine,
#' [install_ltxchain()] gives R a Python half of its own. Any other, such as a Mac, can use the card
#' of a machine that runs `ltxchain serve`, and then needs no Python: see [connect_pipeline()].
#'
#' @section The worker:
#' Without a server, the first call starts a Python process, which stays so that models stay loaded.
#' It ends with R, or with [stop_worker()]. It is also replaced when you change `HOME`, or an
#' environment variable that starts with `LTXCHAIN_`, `HF_` or `CUDA_`, such as `HF_TOKEN`.
#'
#' Ctrl-C returns to the prompt at once. The render stops at the end of its step, and keeps its
#' finished chunks: the same call, with the same `output` and `seed`, goes on from there.
#'
#' @seealso
#' * To begin: `vignette("ltxchain")`, [install_ltxchain()], [connect_pipeline()], [txt2vid()]
#' * Films and sweeps: [render_track()], [render_tracks()], [ltxchain_tables], [storyboard()]
#' * Revising: [plan_track()], [render_takes()], [pin_seeds()], [cast_sheet()], [open_studio()]
#' * Results: [ltxchain_video], [read_frames()], [video_info()]
#' * Reports and apps: [ltxchain_reports], [ltxchain_job]
#' * When something is wrong: [ltxchain_conditions], [doctor()]
#' @keywords internal
"_PACKAGE"

the <- new.env(parent = emptyenv())

.onLoad <- function(...) {
  the$workers <- list()
  the$pipelines <- list()
  the$studios <- list()
  the$hashes <- list()
  the$session <- new.env(parent = emptyenv()) # What was saved comes back with a mere copy of it.
}

.onUnload <- function(...) {
  stop_worker()
}

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x

own_version <- function() {
  unname(getNamespaceVersion("ltxchain"))
}

is_absent <- function(x) {
  is.null(x) || (is.atomic(x) && length(x) == 1 && is.na(x))
}

is_string <- function(x) {
  is.character(x) && length(x) == 1 && !is.na(x)
}

# The calling function's named arguments, but for `except`.
named_arguments <- function(except = character()) {
  names <- setdiff(names(formals(sys.function(sys.parent()))), c("...", except))
  frame <- parent.frame()
  sapply(names, function(name) eval(as.name(name), frame), simplify = FALSE)
}
