test_that("a video is a tag, alone or in a list, and its text stays text", {
  skip_if_not_installed("htmltools")
  v <- clip("<b>a red ball</b>", output = file.path(tempdir(), "*a* & b.mp4"))
  html <- as.character(htmltools::div(v, list(v, clip()), c(v, v)))
  count <- function(text) lengths(regmatches(html, gregexpr(text, html, fixed = TRUE)))
  expect_identical(count('<video controls src="data:video/mp4;base64,'), 4L)
  expect_identical(count('<img src="data:image/png;base64,'), 1L)
  expect_identical(count("*a* &amp; b.mp4"), 4L)
  expect_identical(count("<b>") + count(tempdir()), 0L)
})

test_that("a report takes knitr's options, names no folder, and survives in its cache", {
  skip_if_not_installed("rmarkdown")
  skip_if_not(rmarkdown::pandoc_available())
  pipe <- demo()
  folder <- withr::local_tempdir()
  page <- file.path(folder, "report.Rmd")
  writeLines(con = page, c(
    "---", "title: A film", "---",
    "```{r, include = FALSE}",
    "if (knitr::is_html_output()) knitr::opts_chunk$set(fig.align = 'right')", "```",
    "```{r ball, cache = TRUE, fig.cap = c('A <i>', 'B'), out.width = '40%'}",
    "make <- function() txt2vid(red, frames = 9, size = '64x64', pipeline = pipe)",
    "(v <- make())", "make()", "```",
    "```{r, message = FALSE}", "for (n in 1:2) { cat('turn', n, fill = TRUE); print(v) }",
    "writeLines(format(v))", "as.data.frame(v)$path", "dim(read_frames(v))", "v", "```"
  ))
  chunks <- function() list2env(list(pipe = pipe, red = red), parent = asNamespace("ltxchain"))
  knit <- function(to) readLines(rmarkdown::render(page, to, envir = chunks(), quiet = TRUE))
  format <- rmarkdown::html_document(theme = NULL, highlight = NULL, mathjax = NULL)
  without_data <- function(html) gsub("base64,[^\"]{200}\\K[^\"]*", "", html, perl = TRUE)
  html <- without_data(knit(format))
  videos <- file.path(folder, "report_files", "figure-html", c("ball-1.mp4", "ball-2.mp4"))
  made <- file.mtime(videos)
  expect_false(anyNA(made))
  expect_match(html, "align: right.*width: 40%.*<video .*A &lt;i&gt;</figcaption>", all = FALSE)
  expect_match(html, ">B</figcaption>", all = FALSE)
  expect_length(grep("<figure[^>]* width:", html), 2)
  expect_length(grep(paste0(basename(folder), "|Denoising|new chunk"), html), 0)
  expect_identical(without_data(knit(format)), html)
  expect_identical(file.mtime(videos), made)
  expect_match(paste(html, collapse = " "), "turn 1.*<video .*turn 2.*<video .*9 frames in 1 chunk")
  word <- rmarkdown::render(page, "word_document", envir = chunks(), quiet = TRUE)
  expect_gte(length(grep("media/.*png$", utils::unzip(word, list = TRUE)$Name)), 3)
})
