# Calls to the worker, which answers them in order. Their arguments go as they are: Python reads and
# checks them, through rpy2. A call is an environment, and is over once it has a `reply`.

# These need no model, so a second worker answers them while the first is busy.
file_verbs <- c(
  "read_frames", "read_audio", "contact_sheet", "video_info", "storyboard", "read_track",
  "write_track", "pin_seeds"
)

# One call, from start to end.
ask <- function(verb, arguments = list(), pipeline = NULL, progress = FALSE, on_preview = NULL) {
  call <- new_call(progress, on_preview)
  on.exit(cancel_call(call))
  submit(call, verb, arguments, pipeline, wait = TRUE)
  await(call)
  outcome(call)
}

new_call <- function(progress = FALSE, on_preview = NULL) {
  if (!isTRUE(progress) && !isFALSE(progress) && !is.function(progress)) {
    abort("input", "progress must be TRUE, FALSE or a function", argument = "progress")
  }
  if (!is.null(on_preview) && !is.function(on_preview)) {
    abort("input", "on_preview must be a function", argument = "on_preview")
  }
  list2env(parent = emptyenv(), list(
    progress = progress, on_preview = on_preview, started = FALSE, stopping = FALSE,
    bytes_read = 0, events = list(), previews = list(), process_id = Sys.getpid(),
    session = the$session
  ))
}

# Returns at once, even while the worker is starting.
submit <- function(call, verb, arguments, pipeline, wait) {
  if (!is.null(pipeline)) {
    arguments$pipeline <- pipeline_handle(pipeline)
  }
  force(arguments) # before the worker is chosen, since they may call it too
  if (is.null(getwd())) {
    abort("input", "The working directory no longer exists. Choose another with setwd().")
  }
  role <- if (verb %in% file_verbs && has_jobs(current_worker())) "files" else "models"
  if (wait) finish_stopping(current_worker(role))
  if (wait && has_jobs(current_worker(role))) inform("Waiting for the render in the background.")
  worker <- usable_worker(role)
  dropped <- as.list(worker$dropped)
  request <- list(
    call = list(verb = verb, folder = getwd(), dropped = dropped),
    arguments = arguments, options = as.list(pipeline$options)
  )
  call$worker <- worker
  call$pipeline <- pipeline # so that it is not collected meanwhile
  call$number <- worker$numbered <- worker$numbered + 1L
  saveRDS(request, call_file(call, "request"), version = 2, compress = FALSE)
  suspendInterrupts({
    worker$dropped <- setdiff(worker$dropped, unlist(dropped))
    worker$calls <- c(worker$calls, call)
    tell(worker, "call", call$number)
  })
}

# Takes in what has happened, after waiting at most this long for the worker to finish something.
collect <- function(worker, milliseconds = 0) {
  lines <- next_lines(worker, milliseconds)
  suspendInterrupts({
    mismatch <- version_mismatch(worker, lines)
    worker$ready <- worker$ready || "ready" %in% lines
    while (is.null(mismatch) && length(worker$calls) && take_reply(worker$calls[[1]])) {
      worker$calls <- worker$calls[-1]
    }
    if (!is.null(mismatch)) {
      end_worker(worker, mismatch)
    } else if (is.null(lines) && length(worker$calls)) {
      end_worker(worker, death_of(worker))
    }
  })
}

# The file is the sign that a call is over, since an interrupt could lose a line.
take_reply <- function(call) {
  is_over <- file.exists(call_file(call, "reply"))
  read_events(call)
  if (is_over) {
    call$reply <- readRDS(call_file(call, "reply"))
    unlink(call_file(call, c("request", "events", "reply")))
  }
  is_over
}

await <- function(call) {
  bars <- new.env(parent = baseenv())
  on.exit(close_bars(bars))
  # The bars go at once, or they would be drawn again under any message about the interrupt.
  withCallingHandlers(
    repeat {
      if (is.null(call$reply)) collect(call$worker, 100)
      deliver(call, bars)
      if (!is.null(call$reply)) break
    },
    interrupt = function(...) close_bars(bars)
  )
}

# The value of a call that is over. Its warnings are given once.
outcome <- function(call) {
  reply <- call$reply
  call$reply$warnings <- NULL
  for (message in reply[["warnings"]]) warn(message)
  if (!is.null(reply[["error"]])) raise(reply[["error"]])
  if (isTRUE(reply[["cancelled"]])) abort("cancelled", "The render was cancelled. ", call$advice)
  reply[["value"]]
}

cancel_call <- function(call) {
  if (!is.null(call$worker) && is.null(call$reply) && !call$stopping) {
    call$stopping <- TRUE
    tell(call$worker, "stop", call$number)
  }
}

# Whether it has a call that is still wanted.
has_jobs <- function(worker) {
  if (length(worker$calls)) collect(worker)
  !all(vapply(worker$calls, function(call) call$stopping, logical(1)))
}

# An interrupted call runs to the end of its step. A second interrupt, here, does not wait for that.
finish_stopping <- function(worker) {
  if (!has_jobs(worker) && length(worker$calls)) {
    on.exit(end_worker(worker))
    while (length(worker$calls)) collect(worker, 100)
    on.exit()
  }
}

call_file <- function(call, suffix) {
  file.path(call$worker$folder, paste0(call$number, ".", suffix))
}
