#' Results as a data frame
#'
#' [render_tracks()] and [render_takes()] give an `ltxchain_videos`, which is a list of results, and
#' `c()` makes one from single results. It prints as a table, and plays in a report. `plot()` draws
#' a grid of their middle frames, and `tibble::as_tibble()` gives the same table as a tibble.
#'
#' @param x A result, or several.
#' @param row.names,optional As for [as.data.frame()]. The default row names are the list's.
#' @param ... Ignored.
#' @return A data frame with a row for each video:
#'
#' * `path`, `prompt` and `seed`. The prompts of several shots are joined by `" / "`.
#' * `seconds`, `frames`, `fps`, `width` and `height`.
#' * `health`: `"ok"`, `"warning"` or `"failed"`. `problem` has the warnings or the error.
#' * `least_contrast`, `mean_motion`, `worst_jump` and `worst_drift`, over its chunks.
#' * The columns of the data frame that it was rendered from, with their types; or a take's `shot`
#'   and `shot_seed`.
#' @seealso [ltxchain_video], [ltxchain_reports]
#' @examplesIf has_ltxchain()
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", frames = 9, size = "64x64")
#' as.data.frame(v)
#' }
#' @aliases ltxchain_videos
#' @export
# nolint start: object_name_linter.
as.data.frame.ltxchain_videos <- function(x, row.names = NULL, optional = FALSE, ...) {
  rows <- lapply(unclass(x), result_row)
  table <- list2DF(sapply(names(result_row(list())), simplify = FALSE, function(name) {
    unlist(lapply(rows, `[[`, name), use.names = FALSE) %||% logical()
  }))
  table <- with_settings(table, lapply(unname(unclass(x)), `[[`, "settings"))
  are_named <- !anyDuplicated(names(x)) && all(nzchar(names(x)))
  row.names(table) <- row.names %||% if (are_named) names(x)
  table
}

#' @rdname as.data.frame.ltxchain_videos
#' @export
as.data.frame.ltxchain_video <- function(x, row.names = NULL, optional = FALSE, ...) {
  as.data.frame(new_videos(list(x)), row.names)
}

#' @exportS3Method tibble::as_tibble
as_tibble.ltxchain_videos <- function(x, ...) {
  tibble::as_tibble(as.data.frame(x), ...)
}

#' @exportS3Method tibble::as_tibble
as_tibble.ltxchain_video <- as_tibble.ltxchain_videos
# nolint end

# `rows` has the row that each video was rendered from, or NULL.
with_settings <- function(table, rows) {
  settings <- do.call(vctrs::vec_rbind, lapply(rows, function(row) {
    row <- as.list(row)
    vctrs::new_data_frame(row[nzchar(names(row)) & !duplicated(names(row))], n = 1L)
  }))
  for (name in names(settings)) {
    column <- settings[[name]]
    if (!key_of(name) %in% c("prompt", "seed", "seconds", "frames", "fps")) {
      table[[utils::tail(make.unique(c(names(table), name)), 1)]] <- column
    } else if (is.object(column) && !anyNA(column)) { # A plain column says no more than the result.
      table[[key_of(name)]] <- column
    }
  }
  table
}

# Of a video, or of the error that stands in its place.
result_row <- function(result) {
  field <- function(name) result[[name]] %||% NA
  measure <- function(name, summary) {
    values <- result[["chunks"]][[name]]
    if (all(is.na(values))) NA_real_ else summary(values, na.rm = TRUE)
  }
  has_failed <- inherits(result, "error")
  problems <- shown_text(if (has_failed) conditionMessage(result) else result[["warnings"]])
  list(
    path = short_path(as.character(field("path"))),
    prompt = paste(result$shots$prompt, collapse = " / "),
    seed = field("seed"),
    seconds = field("frames") / field("fps"),
    frames = field("frames"),
    fps = field("fps"),
    width = field("width"),
    height = field("height"),
    health = if (has_failed) "failed" else if (length(problems)) "warning" else "ok",
    problem = if (length(problems)) paste(problems, collapse = " ") else NA_character_,
    least_contrast = measure("contrast", min),
    mean_motion = measure("motion", mean),
    worst_jump = measure("jump", max),
    worst_drift = measure("drift", max)
  )
}

new_videos <- function(videos) {
  structure(videos, class = c("ltxchain_videos", "list"))
}

#' @export
`[.ltxchain_videos` <- function(x, ...) {
  new_videos(NextMethod())
}

#' @export
c.ltxchain_video <- function(...) {
  parts <- list(...)
  if (!all(vapply(parts, inherits, logical(1), c("ltxchain_video", "ltxchain_videos")))) {
    return(do.call(c, lapply(parts, function(part) if (is.list(part)) unclass(part) else part)))
  }
  lists <- lapply(parts, function(x) if (inherits(x, "ltxchain_video")) list(x) else unclass(x))
  new_videos(do.call(c, lists))
}

#' @export
c.ltxchain_videos <- c.ltxchain_video

#' @rdname as.data.frame.ltxchain_videos
#' @export
plot.ltxchain_videos <- function(x, ...) {
  table <- as.data.frame(x)
  # Each is labelled by what tells it from the others.
  given <- c("prompt", "seed", names(table)[-seq_along(result_row(list()))])
  varying <- Filter(function(column) is.atomic(column) && length(unique(column)) > 1, table[given])
  withr::local_par(mfrow = grDevices::n2mfrow(max(length(x), 1)), mar = c(0.5, 0.5, 2.5, 0.5))
  for (n in seq_along(x)) {
    if (table$health[n] == "failed") graphics::plot.new() else draw_picture(middle_frame(x[[n]]))
    values <- shortened(vapply(varying, function(column) format(column[n]), ""), 40)
    words <- paste(ifelse(names(varying) == "prompt", values, paste(names(varying), values)))
    label <- paste(c(words, if (table$health[n] == "failed") "failed"), collapse = ", ")
    graphics::mtext(paste(strwrap(label, 44), collapse = "\n"), line = 0.2, cex = 0.7)
  }
  invisible(x)
}

#' @export
print.ltxchain_videos <- function(x, ...) {
  if (is_knitting()) {
    print_figures(x)
    return(invisible(x))
  }
  table <- as.data.frame(x)
  folder <- unique(dirname(shown_path(as.character(table$path))))
  is_together <- length(folder) == 1 && !is.na(folder)
  cat("<ltxchain videos> ", length(x), if (is_together) paste(" in", encodeString(folder)), "\n",
    sep = ""
  )
  if (length(x)) {
    table$file <- basename(as.character(table$path))
    table$prompt <- shortened(encodeString(as.character(table$prompt)), 32)
    shown <- c("file", "prompt", "seed", "shot", "shot_seed", "seconds", "health")
    print(table[intersect(shown, names(table))], right = FALSE, digits = 4)
  }
  for (sheet in attr(x, "sheets")) writeLines(paste("Compare them in", shown_path(sheet)))
  invisible(x)
}

shortened <- function(text, width) {
  ifelse(nchar(text, "width") > width, paste0(strtrim(text, width - 3), "..."), text)
}
