# Pictures that only this R can draw become PNG bytes, wherever they are among a call's arguments.
# `size` is the video's, as it was given. `default_size` is asked only if a plot needs it.
with_pictures <- function(x, argument, size, default_size) {
  if (inherits(x, "ggplot")) {
    return(drawn_plot(x, pixel_size(size) %||% default_size(size), argument))
  }
  if (inherits(x, "magick-image")) {
    return(magick_png(x, argument))
  }
  if (inherits(x, "ltxchain_video")) {
    if (!argument %in% c("output", "outputs")) check_file(x, argument, if_replaced = warn)
    return(x)
  }
  if (is.data.frame(x)) {
    for (column in which(vapply(x, is_plain_list, logical(1)))) {
      sizes <- x[[match("size", tolower(names(x)))]]
      x[[column]] <- lapply(seq_len(nrow(x)), function(row) {
        own <- if (is_absent(sizes[[row]])) size else sizes[[row]]
        with_pictures(x[[column]][[row]], argument, own, default_size)
      })
    }
  } else if (is_plain_list(x)) {
    if (is_absent(size)) size <- x[["size"]]
    x[] <- lapply(x, with_pictures, argument, size, default_size)
  }
  x
}

is_plain_list <- function(x) {
  is.list(x) && all(class(x) %in% c("list", "AsIs"))
}

# Width and height, from the plain forms of `size`. The worker reads any other, or refuses it.
pixel_size <- function(size) {
  if (is.factor(size)) size <- as.character(size)
  if (is_string(size) && grepl("^[0-9]+x[0-9]+$", size)) {
    size <- as.numeric(strsplit(size, "x")[[1]])
  }
  if (is.numeric(size) && length(size) == 2 && all(size %in% 2:4096)) {
    if (identical(names(size), c("height", "width"))) rev(size) else size
  }
}

# The longer side counts as 8 inches, so that a plot has the same layout at any size.
drawn_plot <- function(plot, size, argument) {
  file <- withr::local_tempfile(fileext = ".png")
  earlier <- grDevices::dev.cur()
  grDevices::png(gsub("%", "%%", file), size[[1]], size[[2]], res = max(size) / 8, bg = "white")
  tryCatch(
    print(plot),
    error = function(error) {
      problem <- conditionMessage(error)
      abort("input", argument, " has a plot that cannot be drawn: ", problem, argument = argument)
    },
    finally = {
      grDevices::dev.off()
      if (earlier > 1) grDevices::dev.set(earlier)
    }
  )
  png_bytes(readBin(file, raw(), file.size(file)))
}

magick_png <- function(image, argument) {
  if (length(image) != 1) {
    abort(
      "input", argument, " has a magick image of ", length(image), " frames; choose one, as in ",
      "image[1]",
      argument = argument
    )
  }
  png_bytes(magick::image_write(magick::image_orient(image), format = "png"))
}

png_bytes <- function(bytes) {
  structure(list(bytes = bytes), class = "ltxchain_png")
}

# All of a call's arguments, ready for the worker.
with_media <- function(arguments, pipeline) {
  options <- arguments[names(arguments) %in% names(formals(load_pipeline))]
  known <- NULL
  default_size <- function(size) {
    if (!is_absent(size) || is.null(known)) {
      script <- if (is_string(arguments[["track"]])) arguments[["track"]]
      plan <- ask("plan_track", c(list(track = script, size = size), options), pipeline)
      if (!is_absent(size)) {
        return(c(plan$width, plan$height))
      }
      known <<- c(plan$width, plan$height)
    }
    known
  }
  size <- arguments[["size"]]
  if (is_absent(size) && is_plain_list(arguments[["track"]])) size <- arguments$track[["size"]]
  arguments[] <- Map(with_pictures, arguments, names(arguments), list(size), list(default_size))
  arguments
}
