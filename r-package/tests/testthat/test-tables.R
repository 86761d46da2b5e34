test_that("a table as a spreadsheet saves it gives the clean one's film, with one notice", {
  expected <- pixels(two_shots)
  file <- tempfile(fileext = ".csv")
  utils::write.csv(na = "", file = file, data.frame(
    Prompt = c(red, "", blue, " "), Frames = c(9, NA, 9, NA), Join = c("", "", "Cut", ""),
    `Negative prompt` = NA, Notes = c("open", "act two", "", ""), Status = "done",
    check.names = FALSE
  ))
  saved <- utils::read.csv(file)
  saved$Due <- Sys.Date()
  notices <- capture_messages(v <- clip(saved))
  expect_length(notices, 1)
  expect_match(notices, "`X`, `Notes`, `Status`, `Due`")
  expect_identical(read_frames(v), expected)
  expect_identical(v$shots$prompt, c(red, blue))
  expect_identical(v$shots$end, c(9L, 18L))

  marked <- stats::setNames(two_shots, c("X.U.FEFF.Prompt", "frames", "join"))
  expect_identical(plan_track(marked, pipeline = demo())$frames, 18L)
  unmangled <- utils::read.csv(file, check.names = FALSE, stringsAsFactors = TRUE)
  expect_message(expect_identical(plan_track(unmangled, pipeline = demo())$frames, 18L), "no name")
})

test_that("a seed column is the shots' seeds, and then no other is drawn", {
  v <- clip(cbind(two_shots, Seed = c(NA, 7)), seed = NULL)
  expect_identical(v$shots$seed, c(0L, 7L))
  plain <- pixels(two_shots, seed = 0)
  expect_identical(read_frames(v, 1:9), plain[, , , 1:9])
  expect_differs(read_frames(v, 10:18), plain[, , , 10:18])
})

test_that("a grid gives a video for each row, and its results are a data frame", {
  grid <- expand.grid(prompt = c(red, blue), seed = 1:2)[-2, ]
  grid$group <- c("a", "b", "c")
  folder <- file.path(withr::local_tempdir(), "sweep/")
  expect_message(
    results <- render(render_tracks, grid, folder, frames = 9, size = "64x64"), "`group`"
  )
  table <- as.data.frame(results)
  expect_identical(table$prompt, as.character(grid$prompt))
  expect_identical(table[c("seed", "group")], data.frame(seed = grid$seed, group = grid$group))
  expect_identical(table$seconds, rep(9 / 24, 3))
  expect_identical(basename(table$path[3]), "003-a-blue-ball-on-a-white-background.mp4")
  alone <- clip(blue, seed = 2, output = NULL)
  expect_identical(read_frames(results[[3]]), read_frames(alone))
  expect_identical(as.data.frame(c(results[1:2], alone))$seed, c(1L, 2L, 2L))
  expect_identical(as.data.frame(alone)$path, alone$path)
  expect_identical(dim(as.data.frame(results[0])), c(0L, 14L))
  expect_output(print(results), "<ltxchain videos> 3 in .*003-a-blue")
  expect_output(print(results), "black background\\s.* white backgr[.]{3}")
  expect_input_error(txt2vid(results[1], "b.mp4"), "prompt", "video = v")
})

test_that("a grid can vary the model's options, and name its files", {
  skip_without_python()
  grid <- data.frame(prompt = red, precision = c("int8", "fp32"), output = c(mkv(), mkv()))
  sweep <- function(grid) {
    render_tracks(grid, frames = 9, size = "64x64", model = "demo", progress = FALSE)
  }
  expect_input_error(sweep(cbind(grid, lora = c(NA, "no such"))), "lora")
  expect_false(file.exists(grid$output[1]))
  results <- ignoring_health(sweep(grid))
  expect_identical(vapply(results, `[[`, "", "precision"), grid$precision)
  expect_identical(as.data.frame(results)$path, grid$output)
})
