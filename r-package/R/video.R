#' A finished video
#'
#' A list with the `path` of the file; its `frames`, `fps`, `width` and `height`; the `seed` and
#' `precision` that made it; any `warnings`; and two data frames:
#'
#' * `chunks`: each made frames `start + 1` to `end`. It has its `shot`, whether it was `reused` or
#'   a `retake`, and measures of its picture: `contrast`, `motion`, `jump` and `drift`.
#' * `phases`: where the time went, by `name`, with `seconds`, `uploaded_bytes` and
#'   `peak_device_bytes`.
#'
#' `plot()` draws its contact sheet: timestamped frames, with the joins between chunks marked. In
#' HTML from knitr or Quarto it plays in the page, unless it is an `.mkv` or over 50 MB, when its
#' contact sheet is shown.
#'
#' @param x,video A result of [txt2vid()] or [render_track()].
#' @param file If given, the sheet is also saved there, as `.png`, `.jpg` or `.webp`.
#' @param ... Ignored.
#' @return `contact_sheet()` gives an array of height x width x 3, from 0 to 1, invisibly. `plot()`
#'   gives `x`, invisibly.
#' @examplesIf has_ltxchain()
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", seconds = 1, size = "64x64")
#' plot(v)
#' contact_sheet(v, tempfile(fileext = ".png"))
#' }
#' @name ltxchain_video
NULL

#' @rdname ltxchain_video
#' @export
contact_sheet <- function(video, file = NULL) {
  if (!inherits(video, "ltxchain_video")) {
    abort("input", "video must come from txt2vid() or render_track()", argument = "video")
  }
  invisible(intensities(ask("contact_sheet", list(video = sheet_fields(video), file = file))))
}

#' @rdname ltxchain_video
#' @export
plot.ltxchain_video <- function(x, ...) {
  sheet <- grDevices::as.raster(contact_sheet(x))
  withr::local_par(mar = rep(0, 4))
  graphics::plot.new()
  graphics::plot.window(c(0, ncol(sheet)), c(0, nrow(sheet)), xaxs = "i", yaxs = "i", asp = 1)
  graphics::rasterImage(sheet, 0, 0, ncol(sheet), nrow(sheet))
  invisible(x)
}

#' @export
print.ltxchain_video <- function(x, ...) {
  reused <- sum(x$chunks$reused)
  writeLines(c(
    paste("<ltxchain video>", encodeString(x$path)),
    sprintf(
      "%.4g s at %dx%d and %.5g fps, seed %s",
      x$frames / x$fps, x$width, x$height, x$fps, format(x$seed, scientific = FALSE)
    ),
    sprintf(
      "%d frames in %d %s%s, made in %.1f s in %s",
      x$frames, nrow(x$chunks), ngettext(nrow(x$chunks), "chunk", "chunks"),
      if (reused) sprintf(" (%d reused)", reused) else "", sum(x$phases$seconds), x$precision
    ),
    sprintf("Warning: %s", x$warnings)
  ))
  invisible(x)
}

#' @exportS3Method knitr::knit_print
knit_print.ltxchain_video <- function(x, ...) { # nolint: object_name_linter.
  if (!knitr::is_html_output(excludes = c("markdown", "gfm", "epub"))) {
    return(print(x))
  }
  # Fenced, so that pandoc does not read the file's name as Markdown.
  html <- ask("knit_print", list(video = sheet_fields(x)))
  knitr::asis_output(paste0("\n```{=html}\n", html, "\n```\n"))
}

#' Read frames into an array
#'
#' @param video An [ltxchain_video], or the path of a video that ltxchain wrote.
#' @param frames Their numbers, from 1, in any order. Each takes 24 bytes a pixel.
#' @return An array of height x width x 3 x frames, from 0 to 1.
#' @examplesIf has_ltxchain()
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", seconds = 1, size = "64x64")
#' frames <- read_frames(v, 1:10)
#' plot(as.raster(frames[, , , 10]))
#' }
#' @export
read_frames <- function(video, frames = seq_len(video$frames)) {
  if (missing(frames) && !inherits(video, "ltxchain_video")) {
    abort("input", "frames must be given when video is a path, as in 1:10", argument = "frames")
  }
  intensities(ask("read_frames", list(video = video, frames = frames)))
}

# Only what a sheet or a player needs, since users add fields and columns of any class.
sheet_fields <- function(video) {
  fields <- unclass(video)[c("path", "frames", "fps", "width", "height", "seed", "precision")]
  c(fields, list(chunks = video$chunks[c("start", "end")]))
}

intensities <- function(raw) {
  levels <- as.integer(raw) / 255
  dim(levels) <- dim(raw)
  levels
}
