# Calls to a server. It answers at once, and for a render gives a job to follow.

patience_seconds <- 120 # for a server that is being restarted, or a network that has dropped

submit_to_server <- function(call, request, is_temporary) {
  server <- call$server
  if (!call$verb %in% c(file_verbs, "plan_track", "cast_sheet")) check_destinations(call)
  body <- c(request, list(
    version = own_version(), verb = call$verb, user = as_utf8(Sys.info()[["user"]]),
    files = stats::setNames(list(), character())
  ))
  sent <- character()
  # The server says which files it lacks: first their hashes, and then the content of any new one.
  while (length((answer <- ask_server(server, "POST", "/r/calls", body = body))$missing)) {
    earlier <- list(body$files, sent)
    for (file in answer$missing) {
      path <- own_file(call, file$name)
      hash <- if (utils::file_test("-f", path) && file.access(path, 4) == 0) hash_of(path)
      if (!is.null(hash) && identical(file$sha256, hash) && !hash %in% sent) {
        ask_server(server, "PUT", paste0("/files/", hash), upload = path)
        sent <- c(sent, hash)
      }
      body$files[file$name] <- list(hash)
    }
    if (identical(earlier, list(body$files, sent))) not_understood(server, "it asks for files again")
  }
  if (!is.list(answer[["reply"]])) not_understood(server, "it has no reply")
  for (event in answer$events) note_event(call, event)
  if (is.null(answer[["job"]])) {
    return(settle(call, from_plain(answer$reply)))
  }
  call$beginning <- from_plain(answer$reply)
  call$film <- rlang::hash(call$paths[["track"]] %||% if (!is_temporary) call$paths[["output"]])
  call$inputs <- path.expand(as_native(names(body$files)))
  call$after <- 0
  call$job <- utils::URLencode(answer$job, reserved = TRUE)
}

# A server is given only the files that the call names, or that one of its scripts does.
own_file <- function(call, name) {
  path <- if (is_string(name)) as_native(name) else ""
  if (path %in% unlist(call$paths[c(input_keys, lora_keys)])) {
    return(path)
  }
  scripts <- unlist(call$paths[script_keys])
  for (script in scripts[utils::file_test("-f", as.character(scripts))]) {
    folder <- paste0(sub("/$", "", dirname(script)), "/")
    written <- sub(folder, "", path, fixed = TRUE, useBytes = TRUE)
    if (is_in_script(path, script) || startsWith(path, folder) && is_in_script(written, script)) {
      return(path.expand(path))
    }
  }
  # It may be a LoRA that is not a file here, which the server's own message explains.
  if (!file.exists(path)) path else not_understood(call$server, paste("it asks for", quoted(path)))
}

# As a whole string, cell or entry of a cell, and as TOML and JSON may have escaped it.
is_in_script <- function(name, script) {
  text <- rawToChar(readBin(script, raw(), 2^20))
  ascii <- gsub("<U[+]([0-9A-F]{4})>", "\\\\u\\1", iconv(as_utf8(name), "UTF-8", "ASCII", "Unicode"))
  forms <- c(name, gsub("([\\\\\"])", "\\\\\\1", name, useBytes = TRUE), stats::na.omit(ascii))
  literal <- paste(gsub("([^A-Za-z0-9])", "\\\\\\1", forms, useBytes = TRUE), collapse = "|")
  pattern <- paste0("(?m)(^|[\"',;\t]) *(?i:", literal, ") *($|[\"',;:\t\r])")
  grepl(pattern, text, perl = TRUE, useBytes = TRUE)
}

hash_of <- function(path) {
  stamp <- paste(file.size(path), format(as.double(file.mtime(path)), digits = 17))
  known <- the$hashes[[path]]
  if (identical(known[1], stamp)) known[2] else (the$hashes[[path]] <- c(stamp, sha256_of(path)))[2]
}

sha256_of <- function(path) {
  paste(unclass(openssl::sha256(withr::local_connection(file(path, "rb", raw = TRUE)))), collapse = "")
}

# A job goes on while its server cannot be reached, so that is an error only after a while.
follow_job <- function(call, wait) {
  give_up <- function(error) {
    if (inherits(error, "ltxchain_unreachable_error")) {
      if (is.null(call$lost_at)) {
        call$lost_at <- Sys.time()
        note_event(call, list(kind = "notice", text = "The server is not answering. Trying again."))
      }
      if (Sys.time() < call$lost_at + patience_seconds) {
        return(Sys.sleep(wait / 2))
      }
    }
    error$message <- paste(error$message, "The server keeps its work for the same call.")
    call$reply <- list(error = error)
  }
  tryCatch(take_news(call, wait), ltxchain_error = give_up)
}

take_news <- function(call, wait) {
  route <- sprintf("/r/jobs/%s?after=%.0f&wait=%d", call$job, call$after, as.integer(wait))
  news <- ask_server(call$server, "GET", route)
  events <- lapply(news$events, function(event) {
    if (event$kind == "preview") fetch_preview(call, event) else event
  })
  for (event in events) note_event(call, event)
  call$after <- news$after
  # Every job is in the queue for a moment, so its place is told only after a wait.
  if (wait && !length(events) && !call$started && !is.null(call$place)) {
    label <- sprintf("The job is number %d in the server's queue.", call$place)
    note_event(call, list(kind = "progress", label = label, detail = "", done = 0, total = 0))
    call$place <- NULL
  }
  if (!is.null(news[["reply"]])) {
    reply <- from_plain(news$reply)
    if (!is.null(reply[["value"]])) {
      reply$value <- c(call$beginning$value, fetch_results(call, reply$value, news$files))
    }
    reply$warnings <- unique(c(call$beginning$warnings, reply$warnings))
    settle(call, reply)
    tell_job(call, "collected")
  }
  call$lost_at <- NULL
}

# If the server cannot be told, it only does needless work, or keeps files for longer.
tell_job <- function(call, news) {
  route <- paste0("/jobs/", call$job, "/", news)
  tryCatch(ask_server(call$server, "POST", route), ltxchain_error = function(error) NULL)
}
