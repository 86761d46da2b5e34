# A knitted report is read on other machines, and its cache outlives this session.

is_knitting <- function() {
  isTRUE(getOption("knitr.in.progress"))
}

# Files for videos whose call names none.
default_videos <- function(count) {
  if (is_knitting()) {
    return(in_report(knitr::fig_path(".mp4", number = next_in_chunk("rendered", count))))
  }
  folder <- tempdir(check = TRUE)
  # The workers of future, mirai and targets end before their results are read.
  if (any(grepl("(work|slave)RSOCK|mirai::|callr-scr-", commandArgs()))) {
    make_folder(folder <- file.path(tools::R_user_dir("ltxchain", "cache"), "videos"), "output")
  }
  tempfile(rep("ltxchain-", count), folder, ".mp4")
}

# Where figures with these paths are written.
in_report <- function(paths) {
  if (!grepl("^([/\\\\~]|[A-Za-z]:)", paths[1])) paths <- file.path(report_folder(), paths)
  dir.create(dirname(paths[1]), showWarnings = FALSE, recursive = TRUE)
  paths
}

report_folder <- function() {
  knitr::opts_knit$get("base.dir") %||% knitr::opts_knit$get("output.dir") %||% getwd()
}

# Numbers from 1 in each chunk. They start again when the report is knitted again.
next_in_chunk <- function(what, count = 1) {
  frames <- seq_len(sys.nframe())
  outermost <- Position(function(frame) identical(sys.function(frame), knitr::knit), frames)
  knit <- if (!is.na(outermost)) sys.frame(outermost)
  if (!identical(the$knit$frame, knit)) the$knit <- list(frame = knit)
  key <- paste(what, knitr::opts_current$get("label"))
  before <- the$knit[[key]] %||% 0
  the$knit[[key]] <- before + count
  before + seq_len(count)
}

# In a report, a message names files without the folders that only this machine has.
shown_text <- function(text) {
  if (is_knitting()) {
    folders <- c(getwd(), report_folder(), tempdir())
    folders <- setdiff(c(folders, normalizePath(folders, "/", FALSE)), "/")
    for (folder in folders[order(-nchar(folders))]) {
      text <- gsub(paste0(folder, "/"), "", text, fixed = TRUE)
    }
    text <- gsub("(?<=^|[ (])(['\"])/[^'\"]*/(?=[^'\"/]+\\1)", "\\1.../", text, perl = TRUE)
  }
  text
}

# In a report, a path from the working directory, where the file is under that.
short_path <- function(path) {
  here <- paste0(getwd(), "/")
  ifelse(is_knitting() & startsWith(path, here), substring(path, nchar(here) + 1), path)
}

shown_path <- function(path) {
  ifelse(is_knitting() & short_path(path) == path, basename(path), short_path(path))
}
