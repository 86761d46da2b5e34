#' A render in the background
#'
#' With `wait = FALSE`, a render gives a job at once, and leaves R free. Jobs run one at a time, in
#' order, and go on whether or not R looks at them. A mistake in the arguments may show only in the
#' job's result.
#'
#' * `job$status()` is `"queued"`, `"running"`, `"cancelling"`, `"done"`, `"failed"` or
#'   `"cancelled"`.
#' * `job$progress()` is a list about the task under way: its `label`, such as `"Denoising"`, a
#'   `detail` that says where in the film, and `done`, `total` and their `fraction`.
#' * `job$previews()` is a data frame of the previews so far, if the call has a `preview` folder:
#'   `path`, `shot`, `name`, and the frames from `start + 1` to `end`.
#' * `job$cancel()` stops the render at the end of its step. Finished chunks are kept, so a call
#'   with the same `job$output` and `job$seed` goes on from there.
#' * `job$result()` waits, and gives what the call would have given, or raises its error. Ctrl-C
#'   ends the wait, and not the job.
#'
#' While a job runs, the functions that only read files answer at once, as [read_frames()] does.
#' Those that need the model wait their turn, as [plan_track()] does unless a server answers it. A
#' server's files are fetched when one of the job's functions is next called.
#'
#' @section Promises and Shiny:
#' `promises::then()` and `promises::as.promise()` take a job. With the package later installed,
#' the functions given as `progress` and `on_preview` are called whenever R is idle; without it,
#' when you call one of the job's own functions. An error in one cancels the job, and is its result.
#'
#' A small example edits a table of shots, and plays each preview as it arrives:
#' `shiny::runApp(system.file("examples", "shots", package = "ltxchain"))`. For a whole editor, see
#' [open_studio()].
#'
#' @seealso [txt2vid()], [render_track()], [ltxchain_conditions]
#' @examplesIf has_ltxchain()
#' \donttest{
#' job <- txt2vid("a red ball on a black background", model = "demo", frames = 9, wait = FALSE)
#' job$status()
#' job$result()
#' }
#' @name ltxchain_job
NULL

# `finish` makes the result from the worker's value.
new_job <- function(call, finish, output, seed) {
  result <- NULL
  job <- list(
    status = function() status_of(refresh(call)),
    progress = function() {
      task <- refresh(call)$task %||% new_task("Waiting", total = 1)
      c(task, fraction = task$done / task$total)
    },
    previews = function() {
      none <- data.frame(path = "", shot = 0L, name = "", start = 0L, end = 0L)[0, ]
      do.call(rbind, c(list(none), refresh(call)$previews))
    },
    cancel = function() invisible(cancel_call(refresh(call))),
    result = function() {
      if (is.null(refresh(call)$reply)) await(call)
      if (!is.null(call$callback_error)) stop(call$callback_error)
      result <<- result %||% finish(outcome(call))
      result
    },
    output = output,
    seed = seed
  )
  has_callback <- is.function(call$progress) || is.function(call$on_preview)
  if (has_callback && requireNamespace("later", quietly = TRUE)) when_over(job, function() NULL)
  structure(job, class = "ltxchain_job")
}

# Brings a job's call up to date, without waiting.
refresh <- function(call) {
  if (is.null(call$reply)) {
    if (call$process_id != Sys.getpid() || !identical(call$session, the$session)) {
      abort("input", "This job was started elsewhere, and only the original can be followed.")
    }
    catch_up(call)
  }
  tryCatch(deliver(call), error = function(error) {
    call$callback_error <- error
    call$progress <- FALSE
    call$on_preview <- NULL
    cancel_call(call)
  })
  call
}

status_of <- function(call) {
  if (is.null(call$reply)) {
    if (call$stopping) "cancelling" else if (call$started) "running" else "queued"
  } else if (!is.null(call$reply[["error"]] %||% call$callback_error)) {
    "failed"
  } else if (isTRUE(call$reply[["cancelled"]])) {
    "cancelled"
  } else {
    "done"
  }
}

when_over <- function(job, then) {
  look <- function() {
    if (job$status() %in% c("done", "failed", "cancelled")) then() else later::later(look, 0.1)
  }
  later::later(look)
}

#' @exportS3Method promises::as.promise
as.promise.ltxchain_job <- function(x) { # nolint: object_name_linter.
  promises::promise(function(resolve, reject) {
    when_over(x, function() tryCatch(resolve(x$result()), error = reject))
  })
}

#' @export
print.ltxchain_job <- function(x, ...) {
  status <- x$status()
  task <- x$progress()
  doing <- sprintf(": %s, %.0f%%", trimws(paste(task$label, task$detail)), 100 * task$fraction)
  cat("<ltxchain job> ", status, if (status == "running") doing, "\n", sep = "")
  invisible(x)
}
