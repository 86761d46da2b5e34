# A call, on either route. It is an environment, and is over once it has a `reply`. One that has a
# `server` goes there (remote.R), and any other to R's own worker (local.R).

# These need no model. While R's own worker is busy, a second one answers them.
file_verbs <- c(
  "read_frames", "read_audio", "contact_sheet", "video_info", "storyboard", "read_track",
  "write_track", "pin_seeds"
)

# One call, from start to end.
ask <- function(verb, arguments = list(), pipeline = NULL, progress = FALSE, on_preview = NULL,
                server = server_for(verb, pipeline)) {
  call <- new_call(progress, on_preview)
  on.exit(cancel_call(call))
  submit(call, verb, arguments, pipeline, wait = TRUE, server = server)
  await(call)
  outcome(call)
}

# Its address, or NULL for R's own worker. A call that needs no model follows the last that did.
server_for <- function(verb, pipeline) {
  if (!is.null(pipeline)) {
    return(checked_pipeline(pipeline)$server)
  }
  named_server() %||% if (verb %in% file_verbs) the$last_server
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
    events = list(), previews = list(), process_id = Sys.getpid(), session = the$session
  ))
}

submit <- function(call, verb, arguments, pipeline, wait, server = server_for(verb, pipeline)) {
  call$server <- server
  call$verb <- verb
  working_folder()
  # A server takes a bare name as one of its own work folders.
  work <- arguments[["work"]]
  if (is.null(server) && is_string(work) && nzchar(work)) arguments$work <- whole_path(work)
  sent <- plain_arguments(arguments, size_finder(arguments, pipeline, server))
  call$paths <- sent$paths
  options <- plain_options(pipeline)
  request <- list(arguments = sent$data, options = options$data)
  if (is.null(server)) {
    submit_to_worker(call, request, pipeline, wait)
  } else {
    call$option_paths <- unlist(options$paths)
    submit_to_server(call, request, is_temporary = isTRUE(arguments[["temporary"]]))
  }
  if (!verb %in% file_verbs) the$last_server <- server
}

# A function that gives the video's width and height, for a `size` that R cannot read, or for none.
size_finder <- function(arguments, pipeline, server) {
  options <- arguments[names(arguments) %in% names(formals(load_pipeline))]
  script <- if (is_string(arguments[["track"]])) arguments[["track"]]
  known <- list()
  function(size) {
    name <- deparse1(size)
    if (is.null(known[[name]])) {
      asked <- c(list(track = script, size = size), options)
      plan <- ask("plan_track", asked, pipeline, server = server)
      known[[name]] <<- c(plan$width, plan$height)
    }
    known[[name]]
  }
}

# Takes in what has happened, after waiting a moment for news if `wait` is TRUE.
catch_up <- function(call, wait = FALSE) {
  if (is.null(call$server)) collect(call$worker, 100 * wait) else follow_job(call, wait)
}

# Ends the call, with the files that its reply holds written.
settle <- function(call, reply) {
  if (call$verb %in% c("txt2vid", "render_track") && is.null(reply[["error"]])) {
    reply$value <- reply$value$videos[[1]]
    if (inherits(reply$value, "error")) reply$error <- reply$value
  }
  if (call$verb == "render_tracks") reply$warnings <- without_failures(reply)
  failure <- tryCatch(lapply(reply[["writes"]], write_reply_file, call = call), error = identity)
  if (inherits(failure, "error")) reply$error <- failure
  call$reply <- reply
}

# A sweep warns of those itself, by their rows.
without_failures <- function(reply) {
  failures <- Filter(function(video) inherits(video, "error"), reply$value$videos)
  problems <- vapply(failures, conditionMessage, "")
  Filter(function(warning) !any(endsWith(warning, problems)), reply$warnings)
}

# Only where the call said, and beside a script the objects that it holds.
write_reply_file <- function(call, file) {
  argument <- switch(call$verb,
    write_track = "script", pin_seeds = "track", storyboard = "output", "file"
  )
  named <- call$paths[[argument]]
  is_object <- grepl("^[a-z]+-[0-9a-f]{32}[.](png|wav|avi)$", basename(file$path))
  if (!file$path %in% named && !(is_object && dirname(file$path) %in% dirname(c(named, "")))) {
    not_understood(call$server, paste("it has a file for", quoted(file$path)))
  }
  replace_file(file$path, argument, function(partial) writeBin(file$content, partial))
}

await <- function(call) {
  bars <- new.env(parent = baseenv())
  on.exit(close_bars(bars))
  # The bars go at once, or they would be drawn again under any message about the interrupt.
  withCallingHandlers(
    repeat {
      if (is.null(call$reply)) catch_up(call, wait = TRUE)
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
  if (!is.null(call$worker %||% call$job) && is.null(call$reply) && !call$stopping) {
    call$stopping <- TRUE
    if (is.null(call$server)) tell(call$worker, "stop", call$number) else tell_job(call, "cancel")
  }
}
