test_that("a video prints a summary, and has data frames", {
  v <- clip(frames = 12)
  expect_output(print(v), "0.5 s at 64x64 and 24 fps, seed 1\n12 frames in 1 chunk,")
  expect_s3_class(v$chunks, "data.frame")
  expect_true(all(c("text", "denoise", "decode") %in% v$phases$name))
  expect_type(v$phases$uploaded_bytes, "double")
})

test_that("frames count from 1, in any order, and as.raster() takes one", {
  v <- clip(size = "96x64")
  all <- read_frames(v)
  expect_identical(read_frames(v$path, c(9, 1, 9)), all[, , , c(9, 1, 9)])
  expect_identical(dim(as.raster(all[, , , 1])), c(64L, 96L))
  expect_identical(as.raster(v, 9), as.raster(all[, , , 9]))
  expect_identical(dim(read_frames(v, integer())), c(64L, 96L, 3L, 0L))
  expect_input_error(read_frames(v, 0:1), "frames", "from 1, not 0")
  expect_input_error(read_frames(v, 10), "frames", "the video has 9")
  expect_input_error(read_frames(v$path), "frames")
  unlink(v$path)
  expect_input_error(read_frames(v, 1), "video", "does not exist")
})

test_that("plot() draws the contact sheet, which marks the joins", {
  v <- clip(frames = 25, window = 17, overlap = 9)
  file <- tempfile(fileext = ".png")
  sheet <- contact_sheet(v, file)
  expect_identical(readBin(file, raw(), 4)[-1], charToRaw("PNG"))
  expect_input_error(contact_sheet(v, "sheet.txt"), "file")
  unjoined <- v
  unjoined$chunks <- data.frame(start = 0L, end = 25L)
  marked <- function(sheet) sum(as.raster(sheet) == "#FFB238")
  expect_gt(marked(sheet), marked(contact_sheet(unjoined)) + 1000)

  withr::local_pdf(NULL)
  grDevices::dev.control("enable")
  margins <- par("mar")
  plot(v)
  drawn <- unlist(lapply(grDevices::recordPlot()[[1]], function(step) as.list(step[[2]])), FALSE)
  expect_true(any(vapply(drawn, identical, logical(1), as.raster(sheet))))
  expect_identical(par("mar"), margins)
})

test_that("a result that its user has annotated gives the same sheet", {
  plain <- annotated <- clip()
  annotated$note <- Sys.time()
  annotated$chunks$when <- Sys.Date()
  expect_identical(contact_sheet(annotated), contact_sheet(plain))
})

test_that("a result whose file was replaced says so, and a copy of its file is no replacement", {
  first <- clip()
  frames <- read_frames(first)
  moved <- first
  moved$path <- mkv()
  file.copy(first$path, moved$path)
  expect_identical(read_frames(moved), frames)
  clip(output = first$path, seed = 2)
  for (read in list(read_frames, read_audio, contact_sheet, as.raster, video_info)) {
    expect_input_error(read(first), "video", "replaced")
  }
  expect_differs(read_frames(first$path, 1:9), frames)

  bytes <- readBin(moved$path, raw(), 1e7)
  writeBin(rev(bytes), moved$path)
  expect_input_error(read_frames(moved), "video", "replaced")
  moved$path <- file.path(dirname(tempdir()), "RtmpAb12Cd", "ltxchain-1.mp4")
  expect_input_error(read_frames(moved), "video", "temporary folder")
  expect_input_error(clip(video = moved), "video", "temporary folder")
})
