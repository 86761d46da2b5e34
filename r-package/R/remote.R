# Calls to a server. It answers at once, and for a render gives a job to follow.

look_seconds <- 0.25
patience_seconds <- 120 # for a server that is being restarted, or a network that has dropped

submit_to_server <- function(call, request, is_temporary) {
  if (is_render(call)) check_destinations(call)
  answer <- ask_with_files(call, c(request, list(
    version = own_version(), verb = call$verb, user = as_utf8(Sys.info()[["user"]])
  )))
  if (!is.list(answer[["reply"]])) not_understood(call$server, "it has no reply")
  for (event in answer$events) note_event(call, event)
  if (is.null(answer[["job"]])) {
    return(settle(call, from_plain(answer$reply)))
  }
  call$beginning <- from_plain(answer$reply)
  call$film <- rlang::hash(call$paths[["track"]] %||% if (!is_temporary) call$paths[["output"]])
  call$after <- 0
  call$job <- utils::URLencode(answer$job, reserved = TRUE)
}

is_render <- function(call) {
  !call$verb %in% c(file_verbs, "plan_track", "cast_sheet")
}

# The server says which files it lacks: first their hashes, and then the content of any new one.
# Weights never go up, and it only asks whether they are here, or for their digests.
ask_with_files <- function(call, body) {
  body$files <- body$weights <- stats::setNames(list(), character())
  sent <- character()
  repeat {
    answer <- ask_server(call$server, "POST", "/r/calls", body = body)
    if (!length(c(answer[["missing"]], answer[["weights"]]))) {
      return(answer)
    }
    earlier <- list(body, sent)
    names <- lapply(answer[["missing"]], `[[`, "name")
    paths <- vapply(names, own_file, "", call = call)
    refuse_lost_inputs(call, paths)
    call$inputs <- c(call$inputs, paths)
    for (n in seq_along(paths)) {
      hash <- if (is_readable(paths[n])) hash_of(paths[n])
      if (isTRUE(hash == answer$missing[[n]]$sha256 & !hash %in% sent)) {
        ask_server(call$server, "PUT", paste0("/files/", hash), upload = paths[n])
        sent <- c(sent, hash)
      }
      body$files[names[[n]]] <- list(hash)
    }
    for (file in answer[["weights"]]) body$weights[[file$name]] <- about_weights(call, file)
    if (identical(earlier, list(body, sent))) {
      not_understood(call$server, "it asks for the same files again")
    }
  }
}

# By its digest a server tells its own LoRA from another of the same name.
about_weights <- function(call, file) {
  path <- own_file(call, file$name, c(lora_keys, weight_keys))
  if (!is_readable(path) || !isTRUE(file$digest)) {
    return(is_readable(path))
  }
  hash_of(path, block_digest, paste("blocks of", path))
}

is_readable <- function(path) {
  utils::file_test("-f", path) && file.access(path, 4) == 0
}

# A server is given only the files that the call names, or that one of its scripts does. One that
# is not there, such as a LoRA on the hub, is left for the server's own message.
own_file <- function(call, name, keys = c(input_keys, lora_keys)) {
  path <- if (is_string(name)) as_native(name) else ""
  is_named <- path %in% c(unlist(call$paths[keys]), if ("model" %in% keys) call$option_paths) ||
    !is.null(Find(function(script) is_of_script(path, script), unlist(call$paths[script_keys])))
  if (!is_named && utils::file_test("-f", path)) {
    not_understood(call$server, paste("it asks for", quoted(path)))
  }
  path.expand(path)
}

is_of_script <- function(path, script) {
  folder <- paste0(sub("/$", "", dirname(script)), "/")
  written <- sub(folder, "", path, fixed = TRUE, useBytes = TRUE)
  is_readable(script) &&
    (is_in_script(path, script) || startsWith(path, folder) && is_in_script(written, script))
}

# As a whole string, cell or entry of a cell, and as TOML and JSON may have escaped it.
is_in_script <- function(name, script) {
  text <- rawToChar(readBin(script, raw(), 2^20))
  ascii <- iconv(as_utf8(name), "UTF-8", "ASCII", "Unicode")
  ascii <- gsub("<U[+]([0-9A-F]{4})>", "\\\\u\\1", ascii)
  forms <- c(name, gsub("([\\\\\"])", "\\\\\\1", name, useBytes = TRUE), stats::na.omit(ascii))
  forms <- c(forms, gsub("/", "\\/", forms, fixed = TRUE, useBytes = TRUE))
  literal <- paste(gsub("([^A-Za-z0-9])", "\\\\\\1", forms, useBytes = TRUE), collapse = "|")
  pattern <- paste0("(?m)(^|[\"',;\t]) *(?i:", literal, ") *($|[\"',;:\t\r])")
  grepl(pattern, text, perl = TRUE, useBytes = TRUE)
}

# Each version of a file is read once. A copy can keep a file's `mtime`, but not its `ctime`.
hash_of <- function(path, hash = sha256_of, key = path) {
  about <- file.info(path, extra_cols = FALSE)
  times <- sprintf("%.17g", c(about$mtime, about$ctime))
  stamp <- paste(c(normalizePath(path), about$size, times), collapse = " ")
  if (!identical(the$hashes[[key]][1], stamp)) the$hashes[[key]] <- c(stamp, hash(path))
  the$hashes[[key]][2]
}

block_digest <- function(path) {
  connection <- withr::local_connection(file(path, "rb", raw = TRUE))
  hashes <- lapply(seq_len(ceiling(file.size(path) / 2^20)), function(block) {
    unclass(openssl::sha256(readBin(connection, raw(), 2^20)))
  })
  paste(unclass(openssl::sha256(c(raw(), unlist(hashes)))), collapse = "")
}

sha256_of <- function(path) {
  connection <- withr::local_connection(file(path, "rb", raw = TRUE))
  paste(unclass(openssl::sha256(connection)), collapse = "")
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
  # A page that watches a job looks far more often than a network should be asked.
  if (wait || !isTRUE(Sys.time() < call$asked_at + look_seconds)) {
    tryCatch(take_news(call, wait), ltxchain_error = give_up)
    call$asked_at <- Sys.time()
  }
}

take_news <- function(call, wait) {
  route <- sprintf("/r/jobs/%s?after=%.0f&wait=%d", call$job, call$after, as.integer(wait))
  news <- ask_server(call$server, "GET", route)
  events <- lapply(news$events, function(event) {
    if (event$kind == "preview") fetch_preview(call, event) else event
  })
  for (event in events) note_event(call, event)
  call$after <- news$after
  if (wait && !length(events)) tell_place(call)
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

# Every job is in the queue for a moment, so its place is told only after a wait.
tell_place <- function(call) {
  if (!call$started && !is.null(call$place)) {
    label <- sprintf("The job is number %d in the server's queue.", call$place)
    note_event(call, c(kind = "progress", new_task(label)))
    call$place <- NULL
  }
}

# If the server cannot be told, it only does needless work, or keeps files for longer.
tell_job <- function(call, news) {
  route <- paste0("/jobs/", call$job, "/", news)
  tryCatch(ask_server(call$server, "POST", route), ltxchain_error = function(error) NULL)
}
