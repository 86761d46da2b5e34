# Both routes carry the same plain data: lists, whole numbers, TRUE, FALSE, text and NULL. Python
# checks it. Only what needs R is done here: paths are made whole, and objects become files.

# The arguments, keys and columns that name files.
picture_keys <- c("image", "images", "still", "sheet")
sound_keys <- c("audio", "mix", "voice")
footage_keys <- c("video", "reference", "footage")
script_keys <- c("track", "tracks", "script")
lora_keys <- c("lora", "ic_lora", "distilled_lora", "sheet_lora", "voice_lora", "detail_lora")
weight_keys <- c(
  "model", "text_encoder", "upsampler", "video_vae", "diffusion_vae", "audio_vae", "text_projection"
)
media_keys <- c(picture_keys, sound_keys, footage_keys, "subtitles", "font")
input_keys <- c(media_keys, script_keys, "lyrics", "connector_embeds", "path")
output_keys <- c("output", "outputs", "outputs_in", "spare", "preview", "clips", "file")

time_keys <- c("seconds", "start", "end", "at", "skip", "pause", "transition")

longest_vector <- 1e5

# Gives the `data`, and by their keys the `paths` in it. `default_size` is asked only for a plot.
plain_arguments <- function(arguments, default_size = NULL) {
  names <- names(arguments) %||% character(length(arguments))
  if (!all(nzchar(names))) {
    abort("input", "every argument in ... needs a name, as in seconds = 5", argument = "...")
  }
  if (anyDuplicated(names)) {
    twice <- names[duplicated(names)][1]
    abort("input", twice, " is given twice; keep one", argument = twice)
  }
  call <- list2env(list(
    paths = list(), default_size = default_size, sample_rate = arguments[["sample_rate"]]
  ))
  film <- film_shape(arguments[["track"]], film_shape(arguments))
  arguments <- arguments[names != "sample_rate" & !vapply(arguments, is.null, NA)]
  data <- lapply(names(arguments), function(name) {
    call$argument <- name
    tryCatch(plain(arguments[[name]], name, film, call), ltxchain_problem = function(problem) {
      abort("input", name, " ", problem$message, argument = name)
    })
  })
  if (!is_absent(call$sample_rate) && is.null(call$has_samples)) {
    abort(
      "input", "sample_rate is for sound that is given as numbers; leave it out",
      argument = "sample_rate"
    )
  }
  list(data = list(list = data, names = as.list(names(arguments))), paths = call$paths)
}

# The words follow the name of the argument or the column.
refuse <- function(...) {
  stop(errorCondition(paste0(...), class = "ltxchain_problem"))
}

# The `size` and `fps` at which objects are drawn. Those of `outer` come first.
film_shape <- function(settings, outer = list()) {
  for (name in if (is_plain_list(settings)) c("size", "fps")) {
    if (is_absent(outer[[name]])) outer[[name]] <- settings[[name]]
  }
  outer
}

is_plain_list <- function(x) {
  is.list(x) && all(oldClass(x) %in% c("list", "AsIs", "vctrs_list_of", "vctrs_vctr"))
}

# As a script declares it. Spreadsheets leave capitals, spaces and a byte order mark in headers.
key_of <- function(name) {
  name <- sub("^(X[.]U[.]FEFF[.]|X[.]{3}|[^A-Za-z]*)", "", iconv(name, to = "ASCII", sub = " "))
  gsub("[ .-]", "_", tolower(sub("[ .]+$", "", name)))
}

plain <- function(x, key, film, call) {
  if (is.null(x)) {
    return(NULL)
  }
  if (is.language(x)) refuse("cannot be a formula or other R code; give its value")
  x <- as_file(x, key, film, call)
  if (is.data.frame(x)) {
    return(plain_frame(x, film, call))
  }
  if (is.list(x) && has_names(x) && !key %in% lora_keys) {
    keys <- key_of(names(x))
    items <- if (is_plain_list(x)) Map(plain, x, keys, list(film_shape(x, film)), list(call))
    return(plain_table(names(x), items %||% refuse_class(x)))
  }
  plain_vector(x, plain_items(x, key, film, call), key, call)
}

# Elsewhere than here, a vector's names are only labels, such as sapply() leaves on its results.
plain_vector <- function(x, items, key, call) {
  if (has_names(x) && !is.character(x) && key %in% c(lora_keys, "scales")) {
    return(plain_table(as_paths(names(x), key, call), items))
  }
  if (key == "size" && identical(names(x), c("height", "width"))) items <- rev(items)
  if (is.list(x)) list(list = items) else if (length(x) == 1) items[[1]] else list(vector = items)
}

has_names <- function(x) {
  any(nzchar(names(x)))
}

plain_table <- function(names, items) {
  if (anyDuplicated(names)) {
    refuse("has several entries named '", names[duplicated(names)][1], "'; give each its own name")
  }
  list(list = unname(items), names = plain_texts(replace(names, is.na(names), "")))
}

plain_items <- function(x, key, film, call) {
  if (length(x) > longest_vector) {
    refuse("has ", format(length(x), big.mark = ","), " elements, far more than it can use")
  }
  if (is_plain_list(x)) {
    return(lapply(unname(x), plain, key, film, call))
  }
  refuse_misread_times(x, key)
  if (is.character(x) || inherits(x, c("factor", "integer64"))) {
    return(plain_texts(as_paths(as.character(x), key, call)))
  }
  if (inherits(x, c("difftime", "POSIXct"))) x <- seconds_in(x)
  # A date, say, is stored as a number that means something else.
  if (!all(oldClass(x) == "AsIs") || !(is.numeric(x) || is.logical(x))) refuse_class(x)
  lapply(as.vector(x), plain_number)
}

refuse_class <- function(x) {
  refuse("cannot be of class '", setdiff(c(class(x), typeof(x)), "AsIs")[1], "'; give text or a ",
         "plain number")
}

plain_number <- function(x) {
  if (is.nan(x) || !is.na(x)) if (is.double(x)) list(number = sprintf("%.17g", x)) else x
}

plain_texts <- function(x) {
  lapply(as_utf8(x), function(text) {
    if (!is.na(text)) {
      if (validUTF8(text)) text else list(bytes = paste(charToRaw(text), collapse = ""))
    }
  })
}

plain_frame <- function(frame, film, call) {
  keys <- key_of(names(frame))
  own <- stats::setNames(as.list(frame), keys)[intersect(c("size", "fps"), keys)]
  cells <- function(column, key) {
    if (is.data.frame(column) || length(column) != nrow(frame)) {
      refuse("is itself a table; put arrays in a list column, as in I(list(image))")
    }
    if (!is_plain_list(column)) {
      return(plain_items(column, key, film, call))
    }
    lapply(seq_along(column), function(row) {
      if (is.data.frame(column[[row]])) refuse("holds tables, which cannot differ from row to row")
      plain(column[[row]], key, film_shape(film, lapply(own, `[[`, row)), call)
    })
  }
  # A column that cannot be read matters only if it is used.
  columns <- Map(frame, keys, plain_texts(names(frame)), f = function(column, key, name) {
    tryCatch(
      list(name = name, cells = cells(column, key)),
      ltxchain_problem = function(problem) list(name = name, problem = as_utf8(problem$message))
    )
  })
  list(columns = unname(columns), count = nrow(frame))
}

# readxl gives a cell that holds only a time as that time on the spreadsheet's first day.
seconds_in <- function(x) {
  if (inherits(x, "difftime")) {
    return(as.double(x, units = "secs"))
  }
  for (origin in as.double(as.POSIXct(c("1899-12-31", "1904-01-01"), tz = "UTC"))) {
    seconds <- round(as.double(x) - origin, 3)
    if (all(seconds >= 0 & seconds < 86400, na.rm = TRUE)) {
      return(seconds)
    }
  }
  refuse_class(x)
}

refuse_misread_times <- function(x, key) {
  if (inherits(x, c("hms", "POSIXct"))) refuse_minutes(x)
  if (key %in% time_keys) refuse_days(x)
}

# readr and spreadsheets take 0:02 for two minutes, where a script means two seconds. A column is
# known to have been written in full only if some time in it has seconds.
refuse_minutes <- function(column) {
  seconds <- stats::na.omit(seconds_in(column))
  if (any(seconds >= 60) && all(seconds[seconds < 3600] %% 60 < 1)) {
    minutes <- seconds[seconds >= 60][1] %/% 60
    refuse(
      sprintf("was read as hours and minutes, so %d:%02d ", minutes %/% 60, minutes %% 60),
      "would last ", minutes, " min. If you mean minutes and seconds, read the column as text, as ",
      "with col_types = readr::cols(.default = \"c\"), or save it as text in the spreadsheet. If ",
      "that length is right, give it as a number of seconds"
    )
  }
}

# A spreadsheet keeps a time as a part of a day. openxlsx gives it so, as does readxl in a column
# that also has text or numbers. As seconds it would pass for 0. Nobody means less than a
# millisecond, or a part of a frame that is exactly so many seconds of a day.
refuse_days <- function(x) {
  is_plain <- is.character(x) || is.factor(x) || is.double(x) && !is.object(x)
  days <- if (is_plain) suppressWarnings(as.double(as.vector(x))) else double()
  seconds <- days * 86400
  is_whole <- abs(seconds - round(seconds)) < 1e-6 & round(seconds) %% 720 != 0
  is_time <- days > 1e-6 & days < 1 / 48 & (days < 1e-3 | is_whole & days != round(days, 4))
  for (n in which(is_time)) {
    refuse(
      sprintf("has %.3g, which is how a spreadsheet keeps the time ", days[n]),
      sprintf("0:%02.0f:%02.4g. ", round(seconds[n], 2) %/% 60, round(seconds[n], 2) %% 60),
      "Give its times as numbers of seconds, or type them into cells that are formatted as text"
    )
  }
}

# What Python gives, as R's own values.
from_plain <- function(data) {
  if (is.null(data)) {
    return(NULL)
  }
  values <- data$values
  value <- switch(data$type,
    raw = as_bytes(values),
    path = vapply(values, function(bytes) as_native(mark_utf8(rawToChar(as_bytes(bytes)))), ""),
    list = ,
    frame = lapply(values, from_plain),
    as.vector(unlist(replace(values, lengths(values) == 0, NA)), data$type)
  )
  if (length(data[["names"]])) names(value) <- unlist(data[["names"]])
  if (length(data[["dim"]])) dim(value) <- unlist(data[["dim"]])
  oldClass(value) <- unlist(data[["class"]])
  if (data$type == "frame") list2DF(value) else value
}

as_bytes <- function(x) {
  if (is.raw(x)) x else openssl::base64_decode(x)
}
