# Writing what a server has made where the call said. In a folder of previews, clips or takes, only
# what was fetched for the same film, and is unchanged since, is replaced or removed.

ledger_name <- ".ltxchain-fetched"

# Before the render, so that a slip costs nothing.
check_destinations <- function(call) {
  if (any(real_paths(call$paths[["preview"]]) %in% real_paths(call$paths[["clips"]]))) {
    problem <- "preview and clips are one folder, where drafts would pass for finals; name two"
    abort("input", problem, argument = "preview")
  }
  folders <- c("preview", "clips", if (call$verb == "render_takes") "output")
  for (key in intersect(names(call$paths), setdiff(output_keys, "outputs_in"))) {
    argument <- if (call$verb == "render_tracks") "outputs" else key
    check <- if (key %in% folders) make_folder else check_destination
    for (path in call$paths[[key]]) check(path, argument)
  }
  films <- unique(unlist(call$paths[c("output", "outputs")]))
  for (path in films[duplicated(real_paths(films))]) {
    problem <- " would be written by two tracks; name another"
    abort("input", "output ", quoted(path), problem, argument = "outputs")
  }
}

# Only R can tell that two names, as with a link or `..`, are one file.
refuse_lost_inputs <- function(call, inputs) {
  for (key in c("file", if (is_render(call)) c("output", "outputs"))) {
    written <- call$paths[[key]]
    for (path in written[real_paths(written) %in% real_paths(inputs[file.exists(inputs)])]) {
      problem <- " is also an input, which would be lost; name another"
      argument <- if (call$verb == "render_tracks") "outputs" else key
      abort("input", sub("s$", "", key), " ", quoted(path), problem, argument = argument)
    }
  }
}

# The files need not exist yet.
real_paths <- function(paths) {
  paths <- as.character(paths)
  folders <- normalizePath(dirname(paths), "/", mustWork = FALSE)
  normalizePath(sprintf("%s/%s", folders, basename(paths)), "/", mustWork = FALSE)
}

# The value, with the paths that its files have here.
fetch_results <- function(call, value, files) {
  for (file in files) {
    if (file$role == "output") {
      video <- value$videos[[file$video]]
      video$path <- fetch_video(call, file, video$path)
      video$file_stamp <- stamp_of(video$path)
      value$videos[[file$video]] <- video
    } else if (file$role == "sheet") {
      value$sheets$path[value$sheets$shot == file$shot] <- fetch_beside(call, file)
    }
  }
  fetch_clips(call, Filter(function(file) file$role == "clip", files))
  value
}

fetch_video <- function(call, file, path) {
  if (call$verb == "render_takes") {
    return(fetch_beside(call, file))
  }
  is_in_folder <- dirname(path) %in% call$paths[["outputs_in"]] && endsWith(path, ".mp4")
  if (!is_in_folder && !path %in% unlist(call$paths[c("output", "outputs", "spare")])) {
    not_understood(call$server, paste("it has a film for", quoted(path)))
  }
  download(call, file, path, "output")
}

# A take or its sheet, under a name that no other file has.
fetch_beside <- function(call, file) {
  path <- usual <- path_in(call, "output", file)
  number <- 1
  while (file.exists(path) && sha256_of(path) != file$sha256) {
    path <- sub("([.][^.]*)$", paste0("-", number <- number + 1, "\\1"), usual)
  }
  download(call, file, path, "output")
}

fetch_preview <- function(call, event) {
  path <- path_in(call, "preview", event$file)
  if (is_in_the_way(call, event$file, path)) {
    text <- paste(quoted(path), "is not known to be this film's, so that preview is left out.")
    return(list(kind = "notice", text = text))
  }
  event$path <- fetch_listed(call, event$file, path, "preview")
  event
}

fetch_clips <- function(call, files) {
  paths <- vapply(files, path_in, "", call = call, key = "clips")
  for (path in paths[as.logical(Map(is_in_the_way, list(call), files, paths))]) {
    abort(
      "input", "clips: ", quoted(path), " is not known to be this film's, or has been changed. ",
      "Move it, or name another folder.",
      argument = "clips"
    )
  }
  Map(fetch_listed, list(call), files, paths, "clips")
  # The timeline comes only with a whole film, and lists all the clips that it still has.
  if (any(endsWith(paths, ".otio"))) {
    others <- setdiff(list.files(call$paths$clips, full.names = TRUE), c(paths, call$inputs))
    unlink(Filter(function(path) is_listed(call, path), others), expand = FALSE)
  }
}

# A name from a server is never trusted as a path.
path_in <- function(call, key, file) {
  is_plain <- grepl("^[^./\\\\:][^/\\\\:]*[.](mp4|mov|mkv|webm|gif|png|wav|otio|srt)$", file$name)
  if (!isTRUE(is_plain) || length(call$paths[[key]]) != 1) {
    not_understood(call$server, paste("it has a file called", quoted(file$name)))
  }
  paste0(call$paths[[key]], "/", as_native(file$name))
}

is_in_the_way <- function(call, file, path) {
  file.exists(path) && !is_listed(call, path) && (dir.exists(path) || hash_of(path) != file$sha256)
}

is_listed <- function(call, path) {
  ledger <- file.path(dirname(path), ledger_name)
  utils::file_test("-f", path) && file.exists(ledger) &&
    ledger_line(call, path, hash_of(path)) %in% readLines(ledger, warn = FALSE)
}

ledger_line <- function(call, path, sha256) {
  paste(call$film, sha256, openssl::md5(charToRaw(basename(path))))
}

fetch_listed <- function(call, file, path, argument) {
  make_folder(dirname(path), argument)
  ledger <- file.path(dirname(path), ledger_name)
  line <- ledger_line(call, path, file$sha256)
  if (!file.exists(ledger) || !line %in% readLines(ledger, warn = FALSE)) {
    cat(line, "\n", sep = "", file = ledger, append = TRUE)
  }
  download(call, file, path, argument)
}

# A file that is the same already is left as it is.
download <- function(call, file, path, argument) {
  if (!isTRUE(grepl("^[0-9a-f]{64}$", file$sha256))) not_understood(call$server, "a wrong hash")
  if (!utils::file_test("-f", path) || sha256_of(path) != file$sha256) {
    replace_file(path, argument, function(partial) {
      perform(call$server, "GET", paste0("/files/", file$sha256, "/as/file"), to = partial)
      if (sha256_of(partial) != file$sha256) {
        abort("server", quoted(file$name), " was damaged on its way from ", call$server, ".")
      }
    })
  }
  path
}

stamp_of <- function(path) {
  list(
    size_bytes = file.size(path), modified = as.double(file.mtime(path)),
    md5 = unname(tools::md5sum(path))
  )
}
