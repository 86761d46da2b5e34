# `bars` maps each task under way to its cli bar. A line with a total of 0 is a notice.
show_progress <- function(bars, line) {
  words <- strsplit(line, "\t", fixed = TRUE)[[1]]
  done <- as.numeric(words[2])
  total <- as.numeric(words[3])
  label <- paste(words[-(1:3)], collapse = " ")
  if (total == 0) {
    return(inform(label))
  }
  if (is.null(bars[[label]])) {
    bars[[label]] <- cli::cli_progress_bar(
      label,
      total = 1000, current = FALSE, auto_terminate = FALSE, .auto_close = FALSE, .envir = bars
    )
  }
  # In thousandths, since a task may count in trillions of operations.
  cli::cli_progress_update(id = bars[[label]], set = floor(1000 * done / total), .envir = bars)
  if (done >= total) {
    cli::cli_progress_done(bars[[label]])
    rm(list = label, envir = bars)
  }
}

close_bars <- function(bars) {
  for (bar in as.list(bars)) cli::cli_progress_done(bar, result = "clear")
  rm(list = names(bars), envir = bars)
}
