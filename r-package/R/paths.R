# Paths and text as both halves must see them: R's `~`, R's working directory, and UTF-8.

# The text under this key, with any paths in it made whole and noted in `call`.
as_paths <- function(x, key, call) {
  if (!names_files_here(key, call$argument)) {
    return(x)
  }
  vapply(as_native(as_utf8(x)), as_path, "", key, call, USE.NAMES = FALSE)
}

as_path <- function(text, key, call) {
  if (is.na(text) || grepl("^\\s*$|^[A-Za-z][[:alnum:]+.:-]+://", text, useBytes = TRUE)) {
    return(text)
  }
  if (is_bare_name(text, key)) {
    return(path.expand(text))
  }
  names <- if (key == "images") strsplit(text, "\\s*;\\s*", useBytes = TRUE)[[1]] else text
  paths <- whole_path(names[nzchar(names)])
  files <- if (key %in% lora_keys) without_strength(paths) else paths
  call$paths[[key]] <- c(call$paths[[key]], files)
  paste(paths, collapse = ";")
}

# Weights may be on the hub, and a server keeps its work folders under bare names.
is_bare_name <- function(text, key) {
  if (key %in% weight_keys) {
    return(!grepl("[/\\\\]|[.](safetensors|gguf)$", text, useBytes = TRUE) || !file.exists(text))
  }
  if (key %in% lora_keys) {
    return(!file.exists(without_strength(text)))
  }
  key == "work" && grepl("^[^/\\\\~]+$", text, useBytes = TRUE) && !endsWith(text, ".work")
}

# A table may have a column of notes that is called `file` or `script`.
names_files_here <- function(key, argument) {
  key %in% c(media_keys, lora_keys, weight_keys) ||
    key == argument && key %in% c(input_keys, output_keys, "work") ||
    paste(argument, key) %in% c("tracks output", "video path")
}

without_strength <- function(lora) {
  sub(":\\s*[-+]?[0-9.]+$", "", lora, useBytes = TRUE)
}

# Spelt as Python spells it, so that a path that comes back is known again.
whole_path <- function(path) {
  path <- path.expand(as_native(as_utf8(path)))
  if (.Platform$OS.type == "windows") path <- chartr("\\", "/", path)
  is_relative <- !grepl("^(/|[A-Za-z]:)", path, useBytes = TRUE)
  path[is_relative] <- paste0(sub("/$", "", working_folder()), "/", path[is_relative])
  path <- gsub("(?<=.)/[.]?(?=/|$)", "", path, perl = TRUE, useBytes = TRUE)
  Encoding(path) <- "unknown"
  path
}

working_folder <- function() {
  getwd() %||%
    abort("input", "The working directory no longer exists. Choose another with setwd().")
}

# In the C locale R cannot convert text that is not ASCII, and it is then taken to be UTF-8.
as_utf8 <- function(x) {
  converted <- enc2utf8(x)
  is_native <- Encoding(x) %in% c("unknown", "bytes")
  converted[is_native] <- iconv(x[is_native], "", "UTF-8")
  is_lost <- is.na(converted)
  converted[is_lost] <- mark_utf8(x[is_lost])
  converted
}

as_native <- function(x) {
  converted <- iconv(x, "UTF-8", "")
  converted[is.na(converted)] <- x[is.na(converted)]
  Encoding(converted) <- "unknown"
  converted
}

mark_utf8 <- function(x) {
  Encoding(x) <- "UTF-8"
  x
}

read_bytes <- function(path) {
  readBin(path, raw(), file.size(path))
}

check_destination <- function(path, argument) {
  problem <- if (dir.exists(path)) {
    "is a folder; name a file"
  } else if (!dir.exists(dirname(path))) {
    "is in a folder that does not exist; create the folder first"
  } else if (file.access(dirname(path), 2) != 0) {
    "is in a folder that cannot be written to; name another"
  }
  if (!is.null(problem)) {
    abort("input", argument, " ", quoted(path), " ", problem, argument = argument)
  }
}

make_folder <- function(path, argument) {
  if (!dir.exists(path) && !dir.create(path, showWarnings = FALSE, recursive = TRUE)) {
    problem <- " cannot be a folder to write to; name another"
    abort("input", argument, " ", quoted(path), problem, argument = argument)
  }
}

# `write` fills a file beside it, so that a failure leaves the old one whole.
replace_file <- function(path, argument, write) {
  check_destination(path, argument)
  if (file.exists(path)) path <- normalizePath(path) # A link stays a link.
  partial <- tempfile(".ltxchain-", dirname(path), ".partial")
  on.exit(unlink(partial))
  fail <- function(cause) {
    abort(
      NULL, "Writing ", quoted(path), " failed (", conditionMessage(cause), "). Check that its ",
      "disk has room and that no program holds it open, and call again."
    )
  }
  tryCatch(warning = fail, {
    write(partial)
    if (file.exists(path)) Sys.chmod(partial, file.mode(path), use_umask = FALSE)
    file.rename(partial, path)
  })
}

quoted <- function(text) {
  encodeString(text, quote = "'")
}
