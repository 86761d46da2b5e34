#' Videos in reports and pages
#'
#' A result plays in HTML from knitr or Quarto, and is an htmltools tag: give it, or a list of
#' results, to `htmltools::div()`, `htmltools::tagList()` or `shiny::renderUI()`. So is a preview.
#' The page holds the video itself. One that a browser cannot play (`.mkv` and `.mov`), or that is
#' over 50 MB, shows its contact sheet. Word, PDF and Markdown get a still of its middle frame.
#'
#' @section In knitr:
#' * The chunk options `fig.cap`, `fig.alt`, `fig.align` and `out.width` apply. With several
#'   videos, each may be a vector. A caption is plain text.
#' * `print(v)` shows the video too, as in a loop. For its summary, use `writeLines(format(v))`.
#' * Without an `output`, a video goes under `fig.path`, so a chunk with `cache = TRUE` still has
#'   its file in a later session.
#' * Progress is not shown, and messages leave out this machine's folders.
#'
#' @seealso [ltxchain_video], [ltxchain_job] for Shiny
#' @examplesIf has_ltxchain() && requireNamespace("htmltools", quietly = TRUE)
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", frames = 9, size = "64x64")
#' page <- htmltools::div(htmltools::h2("A ball"), v)
#' htmltools::save_html(page, tempfile(fileext = ".html"))
#' }
#' @name ltxchain_reports
NULL

browser_types <- c(mp4 = "video/mp4", webm = "video/webm", gif = "image/gif")
largest_embedded <- 50e6 # bytes; a page that holds more is hard to save or open

#' @exportS3Method htmltools::as.tags
as.tags.ltxchain_video <- function(x, ...) { # nolint: object_name_linter.
  player(x)
}

#' @exportS3Method htmltools::as.tags
as.tags.ltxchain_videos <- function(x, ...) { # nolint: object_name_linter.
  htmltools::tagList(unname(lapply(x, player)))
}

#' @exportS3Method htmltools::as.tags
as.tags.ltxchain_preview <- function(x, ...) { # nolint: object_name_linter.
  embedded(x$path, "video/mp4", paste("A preview of shot", x$shot))
}

#' @exportS3Method knitr::knit_print
knit_print.ltxchain_video <- function(x, ...) { # nolint: object_name_linter.
  knit_figures(list(x))
}

#' @exportS3Method knitr::knit_print
knit_print.ltxchain_videos <- function(x, ...) { # nolint: object_name_linter.
  knit_figures(x)
}

# knitr asks for a figure only of a value at a chunk's top level. So print() leaves a mark among the
# chunk's text, and the hook that writes that text puts the figure in its place.
print_figures <- function(videos) {
  usual <- knitr::knit_hooks$get("output")
  if (!inherits(usual, "ltxchain_hook")) {
    knitr::knit_hooks$set(output = structure(with_figures(usual), class = "ltxchain_hook"))
  }
  mark <- basename(tempfile("ltxchain-figure-"))
  the$figures[[mark]] <- knit_figures(videos)
  cat(mark, "\n", sep = "")
}

with_figures <- function(usual) {
  force(usual)
  function(x, options) {
    lines <- strsplit(paste(x, collapse = ""), "(?<=\n)", perl = TRUE)[[1]]
    marks <- sub(".*(ltxchain-figure-[0-9a-f]+)\\s*$", "\\1", lines)
    is_mark <- marks %in% names(the$figures)
    if (!any(is_mark)) {
      return(usual(x, options))
    }
    on.exit(the$figures[marks[is_mark]] <- NULL)
    runs <- split(seq_along(lines), cumsum(is_mark | c(TRUE, utils::head(is_mark, -1))))
    paste(collapse = "\n", lapply(runs, function(run) {
      if (!is_mark[run[1]]) {
        return(usual(paste(lines[run], collapse = ""), options))
      }
      paste(knitr::sew(the$figures[[marks[run]]], options), collapse = "\n")
    }))
  }
}

knit_stills <- function(videos) {
  videos <- Filter(function(video) !inherits(video, "error"), videos)
  if (!length(videos)) {
    return(knitr::asis_output(""))
  }
  paths <- knitr::fig_path("-still.png", number = next_in_chunk("shown", length(videos)))
  Map(videos, in_report(paths), f = function(video, path) png::writePNG(middle_frame(video), path))
  knitr::include_graphics(paths, dpi = NA, rel_path = FALSE, error = FALSE)
}

knit_figures <- function(videos) {
  if (!knitr::is_html_output(excludes = c("markdown", "gfm", "epub"))) {
    return(knit_stills(videos))
  }
  figures <- Map(figure, videos, next_in_chunk("shown", length(videos)), length(videos) > 1)
  # Fenced, and on one line, so that pandoc reads none of it as Markdown.
  html <- gsub("[\r\n]+ *", " ", as.character(htmltools::tagList(unname(figures))))
  align <- chunk_option("fig.align", 1)
  style <- if (isTRUE(align %in% c("left", "center", "right"))) paste("text-align:", align)
  knitr::asis_output(paste0("\n```{=html}\n<div style=\"", style, "\">", html, "</div>\n```\n"))
}

# The chunk's video of this number. Several stand side by side, as plots do.
figure <- function(video, number, is_among_others) {
  options <- knitr::opts_current$get()
  width <- chunk_option("out.width", number)
  # For sharp plots knitr sets a width itself, which is not meant for a video.
  if (identical(width, options$fig.width[1] * options$dpi / (options$fig.retina %||% 1))) {
    width <- NULL
  }
  if (is.numeric(width) || isTRUE(grepl("^[0-9.]+$", width))) width <- paste0(width, "px")
  caption <- chunk_option("fig.cap", number)
  alone <- "display: inline-block; vertical-align: top; max-width: 100%; margin: 0.5em 0;"
  htmltools::tags$figure(
    style = paste0(
      alone, if (is_among_others) " box-sizing: border-box; padding: 0 2px;",
      if (!is.null(width)) paste0(" width: ", width, ";")
    ),
    player(video, chunk_option("fig.alt", number), fills = !is.null(width)),
    if (!is.null(caption)) htmltools::tags$figcaption(class = "caption", caption)
  )
}

chunk_option <- function(name, number) {
  # knitr leaves a caption as code until the chunk has ended.
  values <- tryCatch(
    eval(knitr::opts_current$get(name), knitr::knit_global()),
    error = function(error) {
      warn(paste0(name, " is left out, as it fails before the video: ", conditionMessage(error)))
      NULL
    }
  )
  value <- if (length(values)) values[[(number - 1) %% length(values) + 1]]
  if (!is_absent(value)) value
}

player <- function(video, description = NULL, fills = FALSE) {
  if (inherits(video, "error")) {
    return(htmltools::p(paste("Failed:", shown_text(conditionMessage(video)))))
  }
  check_file(video)
  path <- video$path
  type <- unname(browser_types[tolower(tools::file_ext(path))])
  if (is.na(type) || file.size(path) > largest_embedded) {
    path <- withr::local_tempfile(fileext = ".png")
    contact_sheet(video, path)
    type <- "image/png"
  }
  embedded(path, type, description %||% video$shots$prompt[1], basename(video$path), fills)
}

embedded <- function(path, type, description, name = basename(path), fills = FALSE) {
  source <- paste0("data:", type, ";base64,", base64enc::base64encode(path))
  style <- if (fills) "width: 100%;" else "max-width: 100%;"
  if (startsWith(type, "image/")) {
    return(htmltools::img(src = source, alt = description, title = name, style = style))
  }
  htmltools::tags$video(
    controls = NA, src = source, `aria-label` = description, title = name, style = style
  )
}
