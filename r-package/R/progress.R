# What happens during a call.

# Nothing of the user's runs here: that is for deliver().
note_event <- function(call, event) {
  if (event$kind == "started") {
    call$started <- TRUE
  } else if (event$kind == "queued") {
    call$place <- event$place
  } else if (event$kind == "preview") {
    event$preview <- from_plain(event$row)
    event$preview$path <- event[["path"]] %||% event$preview$path
    call$previews[[length(call$previews) + 1]] <- event$preview
  } else if (event$kind == "progress") {
    event$task <- new_task(event$label, event$detail, event$done, event$total)
    if (event$total > 0) call$task <- event$task
  }
  call$events[[length(call$events) + 1]] <- event
}

new_task <- function(label, detail = "", done = 0, total = 0) {
  list(label = label, detail = detail, done = as.double(done), total = as.double(total))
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
