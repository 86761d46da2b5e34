# R's pictures, sounds and animations as files, which either route then takes as any other.

# The path of a file that holds `x`, if it is an object that this key takes. Otherwise `x` itself.
as_file <- function(x, key, film, call) {
  if (inherits(x, "ltxchain_video")) {
    if (!key %in% output_keys) check_file(x, call$argument, if_replaced = warn)
    return(x$path)
  }
  if (inherits(x, "ltxchain_embeds")) {
    if (key != "connector_embeds") refuse("cannot be embeddings; give those as connector_embeds")
    return(object_file("embeds", ".safetensors", x$bytes))
  }
  media_file(x, key, film, call)
}

media_file <- function(x, key, film, call) {
  is_image <- inherits(x, c("ggplot", "magick-image")) || (is.atomic(x) && length(dim(x)) > 1)
  if (key %in% picture_keys && is_image) {
    object_file("picture", ".png", picture_png(x, film$size, call))
  } else if (key %in% footage_keys && is_image) {
    object_file("animation", ".avi", animation_avi(animation_frames(x), film$fps))
  } else if (key %in% sound_keys && is.numeric(x) && length(x) > 1) {
    call$has_samples <- TRUE
    object_file("sound", ".wav", sound_wav(x, call$sample_rate))
  } else {
    x
  }
}

# Named by its content. Python knows such a file by its folder, and copies it beside a script.
object_file <- function(kind, suffix, bytes) {
  folder <- file.path(tempdir(check = TRUE), "ltxchain-objects-r")
  dir.create(folder, showWarnings = FALSE)
  path <- file.path(folder, paste0(kind, "-", openssl::md5(bytes), suffix))
  if (!file.exists(path)) replace_file(path, kind, function(partial) writeBin(bytes, partial))
  path
}

picture_png <- function(x, size, call) {
  if (inherits(x, "ggplot")) {
    return(drawn_plot(x, pixel_size(size) %||% call$default_size(size)))
  }
  if (!inherits(x, "magick-image")) {
    return(array_png(x))
  }
  if (length(x) != 1) {
    refuse("has a magick image of ", length(x), " frames; choose one, as in image[1]")
  }
  magick::image_write(magick::image_orient(x), format = "png")
}

# Width and height, from the plain forms of `size`. Python reads any other, or refuses it.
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
drawn_plot <- function(plot, size) {
  file <- withr::local_tempfile(fileext = ".png")
  earlier <- grDevices::dev.cur()
  grDevices::png(gsub("%", "%%", file), size[[1]], size[[2]], res = max(size) / 8, bg = "white")
  tryCatch(
    print(plot),
    error = function(error) refuse("has a plot that cannot be drawn: ", conditionMessage(error)),
    finally = {
      grDevices::dev.off()
      if (earlier > 1) grDevices::dev.set(earlier)
    }
  )
  read_bytes(file)
}

array_png <- function(x) {
  shape <- dim(x)
  if (length(shape) == 4 && shape[4] == 1) shape <- shape[1:3] # one frame from read_frames()
  if (length(shape) > 3 || any(shape == 0) || isTRUE(shape[3] > 4)) {
    refuse("has dimensions ", dimensions(x), "; give height x width, with 1 to 4 channels")
  }
  if (inherits(x, "nativeRaster")) {
    return(png::writePNG(structure(x, channels = 4L)))
  }
  png::writePNG(if (is.character(x)) colour_levels(x) else array(levels_of(x), shape))
}

dimensions <- function(x) {
  paste(dim(x), collapse = " x ")
}

levels_of <- function(x) {
  if (is.raw(x)) {
    return(as.integer(x) / 255)
  }
  if (anyNA(x) || is.complex(x)) refuse("must hold numbers from 0 to 1, and no NA")
  if (min(x) < 0 || max(x) > 1) {
    refuse(sprintf("has values from %g to %g; scale them to between 0 and 1", min(x), max(x)))
  }
  as.double(x)
}

# A raster keeps its colours row by row.
colour_levels <- function(x) {
  rgba <- tryCatch(grDevices::col2rgb(as.raster(x), alpha = TRUE), error = function(error) {
    refuse("holds text that is not a colour; use names from colors(), or ones like '#ff0000'")
  })
  aperm(array(rgba / 255, c(4, ncol(x), nrow(x))))
}

# As a list of PNG files' bytes, all of one size and kind.
animation_frames <- function(x) {
  if (inherits(x, "magick-image")) {
    x <- magick::image_coalesce(x)
    levels <- lapply(seq_along(x), function(n) as.integer(magick::image_data(x[n], "rgb")))
    return(lapply(levels, function(frame) png::writePNG(frame / 255)))
  }
  shape <- dim(x)
  if (!length(shape) %in% 3:4 || any(shape == 0) || is.character(x)) {
    refuse(
      "must be a video: a file, a magick animation, or an array of height x width x frames, or of ",
      "height x width x channels x frames"
    )
  }
  size <- prod(utils::head(shape, -1))
  lapply(seq_len(utils::tail(shape, 1)) - 1, function(before) {
    array_png(array(x[before * size + seq_len(size)], utils::head(shape, -1)))
  })
}

# AVI is the simplest container that holds PNG frames, which lose nothing. It takes the film's
# rate, so that its frames are the film's, one for one.
animation_avi <- function(frames, fps) {
  ratio <- suppressWarnings(as.numeric(strsplit(as.character(c(fps, "24"))[1], "/")[[1]]))
  rate <- ratio[1] / c(ratio, 1)[2]
  if (!isTRUE(rate >= 1 && rate <= 120)) rate <- 24 # Python refuses that `fps` itself.
  scale <- if (any(abs(rate - c(24, 30, 60) / 1.001) < 1e-3)) 1001 else 1000 # NTSC's are exact.
  size <- readBin(frames[[1]][17:24], integer(), 2, endian = "big")
  count <- length(frames)
  stream <- riff(
    "LIST", "strl",
    riff("strh", "vidsMPNG", longs(0, 0, 0, scale, rate * scale, 0, count, 0, -1, 0), raw(8)),
    riff("strf", longs(40, size), shorts(1, 24), "MPNG", longs(0, 0, 0, 0, 0))
  )
  header <- riff("avih", longs(1e6 / rate, 0, 0, 16, count, 0, 1, 0, size, 0, 0, 0, 0))
  chunks <- lapply(frames, riff, name = "00dc")
  starts <- cumsum(c(4, lengths(chunks)))[seq_len(count)]
  index <- Map(function(start, bytes) c(charToRaw("00dc"), longs(16, start, bytes)), starts,
               lengths(frames))
  riff(
    "RIFF", "AVI ", riff("LIST", "hdrl", header, stream),
    riff("LIST", "movi", unlist(chunks)), riff("idx1", unlist(index))
  )
}

# A time series has a rate of its own, which `sample_rate` replaces.
sound_wav <- function(x, sample_rate) {
  rate <- sound_rate(x, sample_rate)
  shape <- dim(x) %||% length(x)
  if (length(shape) > 2 || (length(shape) == 2 && min(shape) > 8)) {
    refuse("has dimensions ", dimensions(x), "; give a column for each of 1 to 8 channels")
  }
  if (!all(is.finite(x))) {
    refuse(
      "has NA, NaN or Inf in ", format(sum(!is.finite(x)), big.mark = ","), " of its samples; ",
      "replace them, as in `x[!is.finite(x)] <- 0`"
    )
  }
  samples <- matrix(as.double(x), shape[1])
  if (nrow(samples) >= ncol(samples)) samples <- t(samples) # The shorter side has the channels.
  channels <- nrow(samples)
  format <- c(shorts(3, channels), longs(rate, 4 * rate * channels), shorts(4 * channels, 32))
  floats <- writeBin(c(samples), raw(), size = 4, endian = "little")
  riff("RIFF", "WAVE", riff("fmt ", format), riff("data", floats))
}

sound_rate <- function(x, sample_rate) {
  if (!is_absent(sample_rate)) {
    if (!is.numeric(sample_rate) || length(sample_rate) != 1 || !sample_rate %in% 1000:768000) {
      problem <- "sample_rate must be a whole number from 1,000 to 768,000, such as 48000"
      abort("input", problem, argument = "sample_rate")
    }
    return(sample_rate)
  }
  if (!stats::is.ts(x)) {
    refuse("is given as numbers, and needs their rate; add it, as in `sample_rate = 44100`")
  }
  if (stats::frequency(x) < 1000) {
    refuse(
      sprintf("is a time series with a frequency of %g, too low for sound; ", stats::frequency(x)),
      "give its samples a second, as in `sample_rate = 8000`"
    )
  }
  round(stats::frequency(x))
}

# A chunk of a RIFF file, from bytes and letters.
riff <- function(name, ...) {
  content <- unlist(lapply(list(...), function(part) if (is.raw(part)) part else charToRaw(part)))
  c(charToRaw(name), longs(length(content)), content, raw(length(content) %% 2))
}

longs <- function(...) writeBin(as.integer(round(c(...))), raw(), endian = "little")

shorts <- function(...) writeBin(as.integer(c(...)), raw(), size = 2, endian = "little")
