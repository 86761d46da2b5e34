# Calls to R's own worker, which answers them in order. rpy2 reads and writes their files.

# Returns at once, even while the worker is starting.
submit_to_worker <- function(call, request, pipeline, wait) {
  role <- if (call$verb %in% file_verbs && has_jobs(current_worker())) "files" else "models"
  if (wait) finish_stopping(current_worker(role))
  if (wait && has_jobs(current_worker(role))) inform("Waiting for the render in the background.")
  worker <- usable_worker(role)
  dropped <- as.list(worker$dropped)
  request$call <- plain_arguments(list(
    verb = call$verb, folder = getwd(), dropped = dropped, pipeline = pipeline_handle(pipeline)
  ))$data
  call$worker <- worker
  call$pipeline <- pipeline # so that it is not collected meanwhile
  call$number <- worker$numbered <- worker$numbered + 1L
  call$bytes_read <- 0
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
  for (line in new_lines(call)) note_event(call, jsonlite::parse_json(line))
  if (is_over) {
    settle(call, from_plain(readRDS(call_file(call, "reply"))))
    unlink(call_file(call, c("request", "events", "reply")))
  }
  is_over
}

# Whole lines only, since the worker may be in the middle of one.
new_lines <- function(call) {
  path <- call_file(call, "events")
  size <- file.size(path)
  if (!isTRUE(size > call$bytes_read)) {
    return(character())
  }
  connection <- withr::local_connection(file(path, "rb"))
  seek(connection, call$bytes_read)
  bytes <- readBin(connection, raw(), size - call$bytes_read)
  bytes <- bytes[seq_len(max(0, which(bytes == charToRaw("\n"))))]
  call$bytes_read <- call$bytes_read + length(bytes)
  strsplit(rawToChar(bytes), "\n", fixed = TRUE)[[1]]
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
