test_that("integers, factors, tibbles, NA and difftimes mean what they do in R", {
  skip_if_not_installed("tibble")
  expected <- pixels(data.frame(prompt = c(red, blue), frames = c(12, 9)))
  shots <- tibble::tibble(
    prompt = factor(c(red, blue)),
    seconds = as.difftime(c(1 / 120, NA), units = "mins"),
    frames = c(NA, 9L),
    join = factor(c(NA, "continue")),
    image = c("", NA)
  )
  expect_identical(pixels(shots, seed = c(label = 1L), fps = NA), expected)
})

test_that("set.seed() reproduces a video, and a seed is never rounded", {
  first <- withr::with_seed(5, clip(seed = NULL))
  expect_identical(withr::with_seed(5, pixels(seed = NULL)), read_frames(first))
  expect_identical(pixels(seed = first$seed), read_frames(first))
  expect_false(withr::with_seed(6, clip(seed = NULL))$seed == first$seed)
  expect_identical(clip(seed = 2^40)$seed, 2^40)
  expect_identical(clip(seed = "9223372036854775807")$seed, "9223372036854775807")
})

test_that("paths follow setwd() and ~, and the default is in tempdir()", {
  demo()
  withr::local_dir(withr::local_tempdir())
  write_ppm(picture(), "first.ppm")
  clip(output = "here.mp4", image = "first.ppm")
  clip(output = "~/there.mp4")
  expect_true(all(file.exists("here.mp4", file.path(Sys.getenv("HOME"), "there.mp4"))))
  expect_identical(dirname(clip(output = NULL)$path), tempdir())
})

test_that("text arrives intact in every encoding", {
  text <- "un ball\u00f3n {stop('markup')} %s"
  for (form in list(text, iconv(text, "UTF-8", "latin1"))) {
    expect_identical(encode_prompt(demo(), form, progress = FALSE)$prompt, text)
  }
})

test_that("non-ASCII prompts and paths work in the C locale", {
  demo()
  text <- "bal\u00f3n \u7403"
  unmarked <- rawToChar(charToRaw(text))
  withr::local_locale(c(LC_CTYPE = "C"))
  expect_identical(encode_prompt(demo(), unmarked, progress = FALSE)$prompt, text)
  v <- clip(output = file.path(tempdir(), paste0(unmarked, ".mkv")))
  expect_true(file.exists(v$path))
  expect_identical(charToRaw(basename(v$path)), charToRaw(paste0(text, ".mkv")))
  expect_identical(dim(read_frames(v, 1)), c(64L, 64L, 3L, 1L))
})

test_that("progress goes through cli, and can be turned off", {
  withr::local_options(cli.progress_show_after = 0, cli.progress_handlers_only = "logger")
  output <- capture.output(expect_message(v <- clip(progress = TRUE), "9 frames at 64x64"))
  expect_match(output, "1000/1000 terminated", all = FALSE)
  expect_identical(cli::cli_progress_num(), 0L)
  expect_silent(clip())
})

test_that("progress takes a function, whose error stops the render", {
  seen <- NULL
  note <- function(label, done, total, detail) {
    seen <<- rbind(seen, data.frame(label, done, total, detail))
  }
  expect_silent(clip(progress = note))
  denoising <- seen[seen$label == "Denoising", ]
  expect_false(is.unsorted(denoising$done))
  expect_identical(max(denoising$done), denoising$total[1])
  expect_match(denoising$detail, "shot 1|chunk", all = FALSE)
  expect_error(clip(frames = 8001, progress = function(...) stop("enough")), "enough")
  expect_identical(clip()$frames, 9L)
})

test_that("equal pipelines hash equally, before and after use, so targets renders nothing again", {
  pipe <- demo()
  clip()
  other <- withr::with_dir(tempdir(), load_pipeline("demo", device = "cpu"))
  expect_identical(serialize(other, NULL), serialize(pipe, NULL))
  expect_identical(serialize(unserialize(serialize(pipe, NULL)), NULL), serialize(pipe, NULL))
  expect_false(identical(serialize(load_pipeline("demo"), NULL), serialize(pipe, NULL)))
})

test_that("R expands ~ itself, since Python's may be another folder", {
  sent <- plain_arguments(list(cast = data.frame(images = "~/a.png; ~/b.png"), prompt = "~/c"))
  expect_identical(sent$paths$images, path.expand(c("~/a.png", "~/b.png")))
  expect_identical(sent$data$list[[2]], "~/c")
})
