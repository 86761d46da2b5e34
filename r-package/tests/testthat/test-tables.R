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
  saved$File <- "no such folder/notes.txt"
  notices <- capture_messages(v <- clip(saved))
  expect_length(notices, 1)
  expect_match(notices, "`X`, `Notes`, `Status`, `Due`, `File`")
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

test_that("times from readr and readxl are seconds, or an error where they may be minutes", {
  skip_if_not_installed("readr")
  frames <- function(shots) plan_track(shots, pipeline = demo())$shots[[1]]$end
  read <- function(times, ...) {
    readr::read_csv(I(c("Prompt,Seconds", paste0("a,", times))), show_col_types = FALSE, ...)
  }
  expect_input_error(frames(read(c("0:02", "0:03"))), "track", "0:02 would last 2 min.*as text")
  expect_identical(frames(read("0:02", col_types = readr::cols(.default = "c"))), 48L)
  expect_identical(frames(read(c("0:00:02", "0:01:00"))), c(48L, 1488L))

  for (day in c("1899-12-31", "1904-01-01")) {
    cells <- function(seconds) data.frame(prompt = red, seconds = as.POSIXct(day, "UTC") + seconds)
    expect_identical(frames(cells(2.5)), 60L)
    expect_input_error(frames(cells(120)), "track", "hours and minutes")
  }
  two <- read("0:02")$Seconds
  expect_input_error(plan_track(seconds = two, pipeline = demo()), "seconds", "hours and minutes")
  expect_input_error(frames(data.frame(prompt = red, seconds = I(list(two)))), "track", "hours and")
})

test_that("a time that a spreadsheet gives as a part of a day is not taken for 0", {
  image <- write_ppm(picture())
  plan <- function(at) {
    plan_track(seconds = 4, keyframes = data.frame(at, image), pipeline = demo())$frames
  }
  # As readxl 1.4 gives the time cell 0:00:02 beside text and beside a number.
  expect_input_error(plan(c("0.0000231481481481481", "end")), "keyframes", "the time 0:00:02")
  expect_input_error(plan(c(2 / 86400, 3)), "keyframes", "the time 0:00:02")
  expect_input_error(plan(120 / 86400), "keyframes", "the time 0:02:00")
  for (at in c(0, 1e-17, 0.005, 1 / 60, 256 / 48000)) expect_identical(plan(at), 96L)
})

test_that("the cast is a data frame, whose pictures may be R's", {
  cast <- data.frame(
    Name = c("ball", "room"), look = c("a red ball", "a black background"),
    images = I(list(list(matrix("red", 8, 8), write_ppm(picture())), NULL))
  )
  shots <- data.frame(prompt = "@ball on @room", frames = 9)
  planned <- plan_track(shots, cast = cast, style = "grainy", pipeline = demo())$shots[[1]]
  expect_identical(planned$cast[[1]], cast$Name)
  expect_match(planned$prompt, "a red ball on a black background.*grainy")
  expect_identical(pixels(shots, cast = cast[1:2]), pixels())

  file <- tempfile(fileext = ".png")
  sheet <- cast_sheet(shots, 1, file, cast = cast, pipeline = demo())
  expect_true("#FF0000" %in% sheet)
  expect_identical(as.raster(png::readPNG(file)), sheet)

  own <- cbind(shots, sheet = file)
  expect_input_error(cast_sheet(own, 1, file, pipeline = demo()), "file", "would be lost")

  folder <- withr::local_tempdir()
  again <- read_track(write_track(shots, file.path(folder, "film.toml"), cast = cast))
  expect_identical(again$cast$look, cast$look)
  expect_length(list.files(folder, "^picture-"), 1)
  expect_identical(cast_sheet(again, 1, pipeline = demo()), sheet)

  cast$Name[2] <- "two words"
  error <- expect_error(clip(shots, cast = cast), class = "ltxchain_input_error")
  expect_identical(unclass(error)[c("argument", "row", "column")], list(
    argument = "cast", row = 2L, column = "Name"
  ))
})

test_that("titles and fades are columns and arguments, and upscale doubles the size", {
  shots <- data.frame(
    title = c("Act one", NA), prompt = c(NA, red), frames = 9, join = c(NA, "fade"),
    transition = c(NA, 0.125)
  )
  v <- clip(shots, fade_out = 0.25, upscale = 2)
  expect_identical(v$shots$prompt, c("Act one", red))
  expect_identical(c(v$frames, v$width), c(18L, 128L))
  expect_lt(mean(read_frames(v, 18)), mean(read_frames(v, 12)))
})
