# One call to the worker. Its arguments go as they are: Python reads and checks them, through rpy2.
ask <- function(verb, arguments = list(), pipeline = NULL, progress = FALSE) {
  if (!isTRUE(progress) && !isFALSE(progress)) {
    abort("input", "progress must be TRUE or FALSE", argument = "progress")
  }
  if (!is.null(pipeline)) {
    arguments$pipeline <- pipeline_handle(pipeline)
  }
  force(arguments) # before the worker is chosen, since they may call it too
  if (is.null(getwd())) {
    abort("input", "The working directory no longer exists. Choose another with setwd().")
  }
  worker <- ready_worker()
  dropped <- as.list(worker$dropped)
  call <- list(verb = verb, folder = getwd(), dropped = dropped)
  request <- list(call = call, arguments = arguments, options = as.list(pipeline$options))
  saveRDS(request, file.path(worker$folder, "request.rds"), version = 2, compress = FALSE)
  worker$dropped <- setdiff(worker$dropped, unlist(dropped))

  reply <- exchange(worker, progress)
  for (message in reply[["warnings"]]) warn(message)
  if (!is.null(reply[["error"]])) raise(reply[["error"]])
  reply[["value"]]
}

exchange <- function(worker, progress) {
  bars <- new.env(parent = baseenv())
  on.exit({
    if (worker$busy && worker$process$is_alive()) worker$process$write_input("stop\n")
    close_bars(bars)
  })
  suspendInterrupts({
    worker$process$write_input("call\n")
    worker$busy <- TRUE
  })
  # The bars go at once, or they would be drawn again under any message about the interrupt.
  replied <- withCallingHandlers(
    await_reply(worker, function(line) if (progress) show_progress(bars, line)),
    interrupt = function(...) close_bars(bars)
  )
  if (!replied) {
    close_bars(bars)
    ending <- how_it_ended(worker)
    log <- log_tail(worker)
    stop_worker()
    abort(
      "worker", "The Python worker died (", ending, "). ",
      if (ending == "signal 9") "The system may have run out of memory: if so, set a lower `ram`. ",
      "Finished chunks are kept, and the next call starts a new worker.", log
    )
  }
  reply <- readRDS(reply_file(worker))
  discard_reply(worker)
  reply
}

# FALSE if the worker dies first. The file is the sign, since an interrupt could lose a line.
await_reply <- function(worker, on_progress) {
  while (!file.exists(reply_file(worker))) {
    lines <- next_lines(worker)
    if (is.null(lines)) {
      return(FALSE)
    }
    for (line in lines[startsWith(lines, "progress\t")]) on_progress(line)
  }
  TRUE
}

# An interrupted call runs to the end of its step. A second interrupt, here, does not wait for that.
finish_stopping <- function(worker) {
  if (worker$busy) {
    on.exit(stop_worker())
    await_reply(worker, function(line) NULL)
    on.exit()
    discard_reply(worker)
  }
}

discard_reply <- function(worker) {
  suspendInterrupts({
    unlink(reply_file(worker))
    worker$process$read_output_lines()
    worker$busy <- FALSE
  })
}

reply_file <- function(worker) {
  file.path(worker$folder, "reply.rds")
}
