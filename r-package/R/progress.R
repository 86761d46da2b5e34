# What happens during a call. The worker appends it to a file, a line for each event.

# Notes the new events. Nothing of the user's runs here: that is for deliver().
read_events <- function(call) {
  for (words in strsplit(new_lines(call), "\t", fixed = TRUE)) {
    event <- list(kind = words[1])
    if (event$kind == "started") {
      call$started <- TRUE
    } else if (event$kind == "notice") {
      event$text <- words[2]
    } else if (event$kind == "preview") {
      file <- file.path(call$worker$folder, words[2])
      event$preview <- call$previews[[length(call$previews) + 1]] <- readRDS(file)
      unlink(file)
    } else {
      event$task <- list(
        label = c(words[-(1:3)], "")[1], detail = c(words[-(1:4)], "")[1],
        done = as.numeric(words[2]), total = as.numeric(words[3])
      )
      if (event$task$total > 0) call$task <- event$task
    }
    call$events[[length(call$events) + 1]] <- event
  }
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
  text <- rawToChar(bytes)
  Encoding(text) <- "UTF-8"
  strsplit(text, "\n", fixed = TRUE)[[1]]
}

# Passes the events on. `bars` maps each task under way to its cli bar. Without it, none is drawn.
deliver <- function(call, bars = NULL) {
  events <- call$events
  call$events <- list()
  is_drawn <- isTRUE(call$progress) && !is.null(bars) && !is_knitting()
  for (event in events) {
    switch(event$kind,
      notice = inform(event$text),
      preview = if (!is.null(call$on_preview)) call$on_preview(as_preview(event$preview)),
      progress = if (is_drawn) show_task(bars, event$task) else report(call$progress, event$task)
    )
  }
}

report <- function(progress, task) {
  if (is.function(progress) && "detail" %in% names(formals(progress))) {
    progress(task$label, task$done, task$total, detail = task$detail)
  } else if (is.function(progress)) {
    progress(task$label, task$done, task$total)
  }
}

as_preview <- function(row) {
  structure(as.list(row), class = "ltxchain_preview")
}

# A task with a total of 0 is a notice.
show_task <- function(bars, task) {
  label <- task$label
  if (task$total == 0) {
    return(inform(label))
  }
  if (is.null(bars[[label]])) {
    bars[[label]] <- cli::cli_progress_bar(
      label,
      total = 1000, current = FALSE, auto_terminate = FALSE, .auto_close = FALSE, .envir = bars
    )
  }
  # In thousandths, since a task may count in trillions of operations.
  cli::cli_progress_update(
    id = bars[[label]], set = floor(1000 * task$done / task$total), status = task$detail,
    .envir = bars
  )
  if (task$done >= task$total) {
    cli::cli_progress_done(bars[[label]])
    rm(list = label, envir = bars)
  }
}

close_bars <- function(bars) {
  for (bar in as.list(bars)) cli::cli_progress_done(bar, result = "clear")
  rm(list = names(bars), envir = bars)
}
