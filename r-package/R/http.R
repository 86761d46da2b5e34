# Asking a server. The token is read for each request, and is kept in nothing that a user is given.

usual_port <- 8760

named_server <- function() {
  given <- getOption("ltxchain.server") %||% Sys.getenv("LTXCHAIN_SERVER")
  if (!identical(given, "")) server_address(given)
}

# From a URL, or from HOST[:PORT].
server_address <- function(given) {
  if (is_string(given) && grepl("[@?#]", given)) { # Any may be a secret, so none is shown.
    abort("input", "url must be an address alone; a token goes in LTXCHAIN_TOKEN", argument = "url")
  }
  form <- "^(https?://)?([[:alnum:]._-]+|\\[[[:xdigit:]:.]+\\])(:[0-9]{1,5})?(/[[:graph:]]*)?$"
  parts <- if (is_string(given)) regmatches(trimws(given), regexec(form, trimws(given)))[[1]]
  if (!length(parts)) {
    abort(
      "input", "url must be an address such as \"http://127.0.0.1:", usual_port, "\", whether it ",
      "is an argument, the option ltxchain.server or LTXCHAIN_SERVER",
      argument = "url"
    )
  }
  if (parts[2] == "" && parts[4] == "") parts[4] <- paste0(":", usual_port)
  if (parts[2] == "") parts[2] <- "http://"
  paste0(parts[2], parts[3], parts[4], sub("(/v1)?/*$", "", parts[5]))
}

is_this_machine <- function(server) {
  grepl("^https?://(localhost|127([.][0-9]+){3}|\\[::1\\])(:[0-9]+)?(/|$)", server)
}

# The one that a server keeps on this machine is never sent to another.
token_for <- function(server) {
  token <- trimws(Sys.getenv("LTXCHAIN_TOKEN"))
  if (!nzchar(token) && is_this_machine(server)) {
    home <- Sys.getenv(if (.Platform$OS.type == "windows") "USERPROFILE" else "HOME")
    data <- Sys.getenv("XDG_DATA_HOME")
    file <- file.path(if (nzchar(data)) data else file.path(home, ".local/share"), "ltxchain/token")
    if (file.access(file, 4) == 0) token <- trimws(c(readLines(file, 1, warn = FALSE), "")[1])
  }
  if (grepl("[^!-~]", token, perl = TRUE, useBytes = TRUE)) {
    abort(c("token", "server"), "LTXCHAIN_TOKEN must be one word of ASCII. Copy it again.")
  }
  token
}

# Gives the response, whatever its status. `to` is a file for its body.
perform <- function(server, method, route, body = NULL, upload = NULL, to = NULL) {
  token <- token_for(server)
  request <- httr2::request(paste0(server, "/v1", route)) |>
    httr2::req_error(is_error = function(response) FALSE) |>
    # A server that has just started must first open its model, so an answer may take minutes.
    httr2::req_options(
      connecttimeout = 10, low_speed_limit = 1, low_speed_time = 600, followlocation = FALSE
    )
  if (nzchar(token)) request <- httr2::req_auth_bearer_token(request, token)
  # A proxy would be shown the token, and reach the wrong machine.
  if (is_this_machine(server)) request <- httr2::req_options(request, noproxy = "*")
  certificate <- Sys.getenv("SSL_CERT_FILE")
  if (nzchar(certificate)) request <- httr2::req_options(request, cainfo = certificate)
  if (!is.null(body)) {
    json <- jsonlite::toJSON(body, auto_unbox = TRUE, null = "null")
    request <- httr2::req_body_raw(request, charToRaw(enc2utf8(json)), "application/json")
  }
  if (!is.null(upload)) request <- httr2::req_body_file(request, upload, "application/octet-stream")
  # httr2's own error holds the request, and so the token. Only its words are kept.
  response <- tryCatch(
    httr2::req_perform(httr2::req_method(request, method), path = to),
    error = function(error) conditionMessage(error$parent %||% error)
  )
  if (is.character(response)) {
    # Older versions of curl make an error of Ctrl-C.
    if (grepl("aborted by an application callback", response, fixed = TRUE)) rlang::interrupt()
    unreachable(server, gsub("\\s+", " ", response))
  }
  if (httr2::resp_status(response) == 401) {
    abort(
      c("token", "server"), server, if (nzchar(token)) " refused the token" else " needs a token",
      ". Set LTXCHAIN_TOKEN to the one that the server printed, as in your .Renviron."
    )
  }
  response
}

# The answer's JSON. One that asks for files is no refusal.
ask_server <- function(server, method, route, ...) {
  response <- perform(server, method, route, ...)
  status <- httr2::resp_status(response)
  answer <- tryCatch(
    jsonlite::parse_json(mark_utf8(rawToChar(httr2::resp_body_raw(response)))),
    error = function(error) NULL
  )
  refusal <- if (is.list(answer) && is.list(answer[["error"]])) answer[["error"]]
  if (is.list(answer) && (status == 200 || identical(refusal$code, "missing_files"))) {
    return(answer)
  }
  if (is_string(refusal$message)) {
    kind <- if (identical(refusal$code, "other_version")) "setup" else "server"
    abort(kind, server, " refused the call. ", encodeString(refusal$message))
  }
  # Something before the server has answered.
  (if (status >= 500) unreachable else not_understood)(server, paste("HTTP", status))
}

unreachable <- function(server, cause) {
  abort(
    c("unreachable", "server"), server, " cannot be reached (", cause, "). Check the address, and ",
    "that `ltxchain serve` runs there."
  )
}

not_understood <- function(server, cause) {
  abort(
    "server", "The answer of ", server, " is not understood (", cause, "). Check that it is an ",
    "ltxchain server, of the same version as this package."
  )
}
