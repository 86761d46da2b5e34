#' Results as a data frame
#'
#' [render_tracks()] and [render_takes()] give an `ltxchain_videos`, which is a list of results, and
#' `c()` makes one from single results. It prints as a table, and plays in a report.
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
#' * Any other columns of the data frame that it was rendered from, or a take's `shot_seed`.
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
  columns <- unique(c(names(result_row(list())), unlist(lapply(rows, names))))
  table <- list2DF(sapply(columns, simplify = FALSE, function(name) {
    unlist(lapply(rows, function(row) row[[name]] %||% NA), use.names = FALSE) %||% logical()
  }))
  has_names <- !anyDuplicated(names(x)) && all(nzchar(names(x)))
  row.names(table) <- row.names %||% if (has_names) names(x)
  table
}

#' @rdname as.data.frame.ltxchain_videos
#' @export
as.data.frame.ltxchain_video <- function(x, row.names = NULL, optional = FALSE, ...) {
  as.data.frame(new_videos(list(x)), row.names)
}
# nolint end

# Of a video, or of the error that stands in its place.
result_row <- function(result) {
  field <- function(name) result[[name]] %||% NA
  measure <- function(name, summary) {
    values <- result[["chunks"]][[name]]
    if (all(is.na(values))) NA_real_ else summary(values, na.rm = TRUE)
  }
  has_failed <- inherits(result, "error")
  problems <- shown_text(if (has_failed) conditionMessage(result) else result[["warnings"]])
  row <- list(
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
  settings <- as.list(result[["settings"]])
  settings <- settings[nzchar(names(settings)) & !tolower(names(settings)) %in% names(row)]
  c(row, lapply(settings, function(x) if (is.object(x)) format(x) else x))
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

#' @export
print.ltxchain_videos <- function(x, ...) {
  table <- as.data.frame(x)
  folder <- unique(dirname(shown_path(as.character(table$path))))
  is_together <- length(folder) == 1 && !is.na(folder)
  cat("<ltxchain videos> ", length(x), if (is_together) paste(" in", encodeString(folder)), "\n",
    sep = ""
  )
  if (length(x)) {
    table$file <- basename(as.character(table$path))
    table$prompt <- shortened(encodeString(table$prompt), 32)
    shown <- c("file", "prompt", "seed", "shot_seed", "seconds", "health")
    print(table[intersect(shown, names(table))], right = FALSE, digits = 4)
  }
  sheet <- attr(x, "sheet")
  if (!is.null(sheet)) writeLines(paste("Compare them in", shown_path(sheet)))
  invisible(x)
}

shortened <- function(text, width) {
  ifelse(nchar(text, "width") > width, paste0(strtrim(text, width - 3), "..."), text)
}
