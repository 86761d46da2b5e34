#' Errors, warnings and messages
#'
#' Every error has the class `ltxchain_error`, and most have one of these as well:
#'
#' * `ltxchain_input_error`: an argument is wrong, and the field `argument` names it. For a cell of
#'   a data frame, `row` and `column` say which. For a misspelt name, `suggestion` is the likely
#'   one.
#' * `ltxchain_memory_error`: the job does not fit the device or the RAM.
#' * `ltxchain_cancelled_error`: the result of an [ltxchain_job] that was cancelled.
#' * `ltxchain_worker_error`: the worker died or was stopped. The next call starts another.
#' * `ltxchain_setup_error`: the Python half is missing or broken, or it or the server is of another
#'   version.
#' * `ltxchain_server_error`: a server did not take the call. It is also an
#'   `ltxchain_unreachable_error` if nothing answered, or an `ltxchain_token_error` if
#'   `LTXCHAIN_TOKEN` is missing or wrong.
#'
#' No error loses a finished chunk. One that comes from a fault in ltxchain has Python's
#' `traceback`, unless that is in a server's log.
#'
#' Warnings have the class `ltxchain_warning`. They are given when the render ends, and stay in the
#' result's `warnings`. Notices are ordinary messages, so [suppressMessages()] hides them.
#'
#' @seealso [txt2vid()], [render_tracks()], [doctor()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' shots <- data.frame(prompt = "a red ball on a black background", seconds = c(1, -1))
#' tryCatch(
#'   txt2vid(shots, model = "demo"),
#'   ltxchain_input_error = function(error) error[c("argument", "row", "column")]
#' )
#' }
#' @name ltxchain_conditions
#' @aliases ltxchain_error ltxchain_warning ltxchain_input_error ltxchain_memory_error
#'   ltxchain_cancelled_error ltxchain_worker_error ltxchain_setup_error ltxchain_server_error
#'   ltxchain_unreachable_error ltxchain_token_error
NULL

# Messages hold users' text, so they are pasted together and never pass through cli's markup.

new_error <- function(kind, ..., argument = NULL) {
  classes <- c(sprintf("ltxchain_%s_error", kind), "ltxchain_error")
  errorCondition(paste0(...), argument = argument, class = classes)
}

abort <- function(kind, ..., argument = NULL) {
  raise(new_error(kind, ..., argument = argument))
}

raise <- function(error) {
  error$message <- shown_text(error$message)
  error$call <- entry_call()
  stop(error)
}

warn <- function(message) {
  warning(warningCondition(shown_text(message), class = "ltxchain_warning", call = entry_call()))
}

inform <- function(...) {
  text <- shown_text(paste0(...))
  cli::cli_alert_info("{text}", .envir = list2env(list(text = text)))
}

# The function that the user called, without its arguments, which may be whole images.
entry_call <- function() {
  for (frame in seq_len(sys.nframe())) {
    if (identical(environment(sys.function(frame)), topenv())) {
      name <- sys.call(frame)[[1]]
      # A job's functions are not the package's own, so the first here is then a private one.
      private <- setdiff(ls(topenv()), getNamespaceExports(topenv()))
      is_helper <- is.name(name) && as.character(name) %in% private[!grepl("[.]ltxchain_", private)]
      return(if (!is.function(name) && !is_helper) as.call(list(name)))
    }
  }
}
