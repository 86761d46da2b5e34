said <- function(code) {
  error <- testthat::expect_error(code, class = "ltxchain_input_error")
  writeLines(conditionMessage(error))
}

test_that("messages speak R", {
  skip_without_python()
  expect_snapshot(cran = TRUE, {
    said(txt2vid(red, modle = "demo"))
    said(txt2vid(red, duration = 3))
    said(txt2vid(red, join = "cut"))
    said(load_pipeline("demo", presicion = "int8"))
    said(load_pipeline("demo", pin = "yes"))
    said(txt2vid(red, seconds = 1:3))
    said(txt2vid(red, seconds = TRUE))
    said(txt2vid(red, seconds = Inf, fps = c(24, NA)))
    said(txt2vid(red, size = list(width = 64)))
    said(txt2vid(red, fps = "not True, or --model"))
    said(txt2vid(red, scales = c(sgt = 1)))
    said(clip(steps = 10))
    said(txt2vid(red, audio = sin(1:100)))
    said(txt2vid(red, audio = datasets::ldeaths))
    said(txt2vid(red, audio = c(0, NA, 1), sample_rate = 8000))
    said(txt2vid(red, sample_rate = 8000))
  })
})

test_that("a column's mistake is told once", {
  skip_without_python()
  shots <- function(...) data.frame(Prompt = rep(red, 4), ...)
  expect_snapshot(cran = TRUE, {
    said(txt2vid(shots(Secnods = 1)))
    said(txt2vid(shots(Seconds = 1, Join = "wipe")))
    said(txt2vid(shots(Seconds = c(-1, 1, -2, -1), Seed = 0.5)))
    said(txt2vid(shots(Seconds = 1, Cut = TRUE, FPS = 25)))
    said(txt2vid(shots(Seconds = 1, seconds = 2)))
    said(txt2vid(shots(Seconds = Sys.Date())))
    said(txt2vid(shots()))
    said(render_tracks(shots(Seed = -1), seconds = 1))
    said(render_tracks(shots(), seconds = -1))
  })
})

test_that("a file is not a prompt", {
  v <- clip()
  expect_snapshot(cran = TRUE, {
    said(txt2vid(v, "b.mp4"))
    said(txt2vid("film.toml"))
    said(txt2vid("shots.csv"))
    said(txt2vid("b.mp4"))
  })
  expect_identical(clip("a red ball, saved as ball.png")$frames, 9L)
})
