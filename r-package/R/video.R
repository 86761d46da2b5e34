#' A finished video
#'
#' A list with the `path` of the file; its `frames`, `fps`, `width`, `height` and `sample_rate`; the
#' `seed` and `precision` that made it; whether it is a `draft`; any `warnings`; and the
#' data frames below. In those, a row covers the film's frames from `start + 1` to `end`.
#'
#' * `shots`: each has its number `shot`, and its `name`, `prompt`, `join` and own `seed`.
#' * `chunks`: each has its `shot`, whether it was `reused` or a `retake`, and measures of its
#'   picture: `contrast`, `motion`, `jump` and `drift`. They are `NA` for a chunk that was rendered
#'   only because the chosen `shots` carry on from it.
#' * `retakes`: the ranges that were generated again.
#' * `phases`: where the time went, by `name`, with `seconds`, `uploaded_bytes` and
#'   `peak_device_bytes`.
#'
#' `plot()` draws its contact sheet: timestamped frames, with the shots and the joins between chunks
#' marked. A result remembers its file's content, so reading a file that has since been replaced is
#' an error. If you move the file, set the result's `path`.
#'
#' @param x,video A result of [txt2vid()] or [render_track()].
#' @param file If given, the sheet is also saved there, as `.png`, `.jpg` or `.webp`.
#' @param ... Ignored.
#' @return `contact_sheet()` gives an array of height x width x 3, from 0 to 1, invisibly. `plot()`
#'   gives `x`, invisibly.
#' @seealso [as.data.frame.ltxchain_video()], [read_frames()], [ltxchain_reports], [video_info()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", frames = 9, size = "64x64")
#' v$shots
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
  check_file(video)
  invisible(intensities(ask("contact_sheet", list(video = sheet_fields(video), file = file))))
}

#' @rdname ltxchain_video
#' @export
plot.ltxchain_video <- function(x, ...) {
  sheet <- contact_sheet(x)
  withr::local_par(mar = rep(0, 4))
  draw_picture(sheet)
  invisible(x)
}

draw_picture <- function(levels) {
  graphics::plot.new()
  graphics::plot.window(c(0, ncol(levels)), c(0, nrow(levels)), xaxs = "i", yaxs = "i", asp = 1)
  graphics::rasterImage(as.raster(levels), 0, 0, ncol(levels), nrow(levels))
}

middle_frame <- function(video) {
  read_frames(video, ceiling(video$frames / 2))[, , , 1]
}

#' @export
print.ltxchain_video <- function(x, ...) {
  if (is_knitting()) print_figures(list(x)) else writeLines(format(x))
  invisible(x)
}

#' @export
format.ltxchain_video <- function(x, ...) {
  reused <- sum(x$chunks$reused)
  c(
    paste(
      if (isTRUE(x[["draft"]])) "<ltxchain draft>" else "<ltxchain video>",
      encodeString(shown_path(x$path))
    ),
    sprintf(
      "%.4g s at %dx%d and %.5g fps, seed %s",
      x$frames / x$fps, x$width, x$height, x$fps, format(x$seed, scientific = FALSE)
    ),
    sprintf(
      "%d %s in %d %s%s, made in %.1f s in %s",
      x$frames, ngettext(x$frames, "frame", "frames"),
      nrow(x$chunks), ngettext(nrow(x$chunks), "chunk", "chunks"),
      if (reused) sprintf(" (%d reused)", reused) else "", sum(x$phases$seconds), x$precision
    ),
    sprintf("Warning: %s", shown_text(x$warnings))
  )
}

# Only what a sheet needs, since users add fields and columns of any class.
sheet_fields <- function(video) {
  fields <- unclass(video)[c("path", "frames", "fps", "width", "height", "seed", "precision")]
  c(fields, list(
    chunks = video$chunks[c("start", "end")],
    shots = video[["shots"]][c("shot", "name", "prompt", "start", "end", "join")],
    retakes = video[["retakes"]][c("start", "end")],
    keyframes = as.list(video[["keyframes"]])
  ))
}

# That a result's file is still the one that it was made with. Anything but a result passes.
check_file <- function(video, argument = "video", if_replaced = NULL) {
  if (!inherits(video, "ltxchain_video") || !is_string(video$path)) {
    return(invisible())
  }
  file <- paste(argument, quoted(video$path))
  if (!file.exists(video$path)) {
    is_temporary <- grepl("Rtmp[[:alnum:]]{6}[/\\\\]", video$path)
    cause <- if (is_temporary && !dir.exists(dirname(video$path))) {
      paste(
        ": it was in a temporary folder, which went with its R session. Render it again, with an",
        "`output` that lasts."
      )
    } else {
      ". Render it again or, if you moved it, set the result's `path`."
    }
    abort("input", file, " does not exist", cause, argument = argument)
  }
  if (is_replaced(video$path, video[["file_stamp"]])) {
    problem <- paste(
      file, "has been replaced since this result was made. Use the newer result or the path",
      "itself, or give each render its own `output`."
    )
    if (is.null(if_replaced)) abort("input", problem, argument = argument) else if_replaced(problem)
  }
}

# The content is read only where the time has changed, as it does in a copy.
is_replaced <- function(path, stamp) {
  if (is.null(stamp)) {
    return(FALSE)
  }
  is_untouched <- abs(as.numeric(file.mtime(path)) - stamp$modified) < 1e-5
  file.size(path) != stamp$size_bytes || (!is_untouched && tools::md5sum(path) != stamp$md5)
}
