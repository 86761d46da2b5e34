# Messages hold users' text, so they are pasted together and never pass through cli's markup.

abort <- function(kind, ..., argument = NULL) {
  classes <- c(sprintf("ltxchain_%s_error", kind), "ltxchain_error")
  raise(errorCondition(paste0(...), argument = argument, class = classes))
}

raise <- function(error) {
  error$call <- entry_call()
  stop(error)
}

warn <- function(message) {
  warning(warningCondition(message, class = "ltxchain_warning", call = entry_call()))
}

inform <- function(...) {
  text <- paste0(...)
  cli::cli_alert_info("{text}", .envir = list2env(list(text = text)))
}

# The function that the user called, without its arguments, which may be whole images.
entry_call <- function() {
  for (frame in seq_len(sys.nframe())) {
    if (identical(environment(sys.function(frame)), topenv())) {
      name <- sys.call(frame)[[1]]
      return(if (!is.function(name)) as.call(list(name)))
    }
  }
}
