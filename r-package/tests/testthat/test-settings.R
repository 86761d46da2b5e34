test_that("length, rate and size reach the result", {
  v <- clip(frames = NULL, seconds = 0.5, fps = 29.97, size = c(height = 32, width = 48))
  expect_identical(v[c("frames", "width", "height")], list(frames = 15L, width = 48L, height = 32L))
  expect_identical(v$fps, 30000 / 1001)
  expect_identical(dim(read_frames(v)), c(32L, 48L, 3L, 15L))
})

test_that("the prompt, seed, stages, overlap and drift each change the picture", {
  plain <- pixels()
  expect_identical(pixels(), plain)
  expect_differs(pixels(blue), plain)
  expect_differs(pixels(seed = 2), plain)
  expect_differs(pixels(stages = 1), plain)

  chained <- function(...) pixels(frames = 25, window = 17, stages = 1, ...)
  plain <- chained(overlap = 9)
  expect_differs(chained(overlap = 1), plain)
  expect_differs(chained(overlap = 9, drift = 1), plain)
})

test_that("an array is the same picture as its file", {
  image <- picture()
  from_file <- pixels(image = write_ppm(image))
  expect_differs(from_file, pixels())

  rgba <- rbind(matrix(round(255 * aperm(image, 3:1)), 3), 255)
  packed <- readBin(as.raw(rgba), integer(), ncol(rgba))
  forms <- list(
    image,
    array(as.raw(round(255 * image)), c(dim(image), 1)),
    as.raster(image),
    structure(packed, dim = dim(image)[1:2], class = "nativeRaster")
  )
  for (form in forms) expect_identical(pixels(image = form), from_file)
  grey <- array(image[, , 1], dim(image))
  expect_identical(pixels(image = image[, , 1]), pixels(image = write_ppm(grey)))
})

test_that("a soundtrack sets the length, and is the sound", {
  v <- clip(frames = NULL, audio = write_tone(0.5))
  expect_identical(v$frames, 12L)
  error <- python("
import sys, pathlib, numpy
from ltxchain.media.sound import read_sound
sound = numpy.concatenate(list(read_sound(pathlib.Path(sys.argv[1]), 48000)), axis=1)[0]
print(abs(sound - 9000 / 32768 * numpy.sin(numpy.arange(1, 24001) / 10)).max())
", v$path)
  expect_lt(as.numeric(error), 1e-3)
})

test_that("footage is a path or an earlier result", {
  earlier <- clip(blue)
  continued <- pixels(video = earlier, overlap = 9)
  expect_identical(pixels(video = earlier$path, overlap = 9), continued)
  expect_differs(continued, pixels(overlap = 9))
})

test_that("keyframes take paths, arrays and strengths", {
  path <- write_ppm(picture())
  guided <- pixels(keyframes = data.frame(at = 0.25, image = path, strength = NA))
  expect_differs(guided, pixels())
  expect_identical(pixels(keyframes = data.frame(at = 0.25, image = I(list(picture())))), guided)
  expect_differs(pixels(keyframes = list(at = 0.25, image = path, strength = 0.3)), guided)
})

test_that("a retake reuses the kept chunks, and changes the picture", {
  first <- clip(frames = 25, keep_work = TRUE)
  before <- read_frames(first)
  again <- clip(
    frames = 25, output = first$path, retakes = data.frame(start = 0.4, end = 0.7, seed = 11)
  )
  expect_identical(again$chunks$reused, c(TRUE, FALSE))
  expect_identical(again$chunks$retake, c(FALSE, TRUE))
  expect_differs(read_frames(again), before)
})

test_that("a data frame has a row for each shot", {
  shots <- data.frame(prompt = c(red, blue), frames = c(9, 8))
  continued <- clip(shots)
  expect_identical(continued$chunks$shot, 1:2)
  expect_identical(continued$frames, 17L)
  expect_differs(pixels(cbind(shots, join = c(NA, "cut"))), read_frames(continued))
})

test_that("embeddings stand in for their prompt, from memory or from a file", {
  file <- tempfile(fileext = ".safetensors")
  embeds <- encode_prompt(demo(), blue, file, progress = FALSE)
  expect_output(print(embeds), blue)
  expected <- pixels(blue)
  v <- clip(NULL, connector_embeds = unserialize(serialize(embeds, NULL)))
  expect_false("text" %in% v$phases$name)
  expect_identical(read_frames(v), expected)
  expect_identical(pixels(NULL, connector_embeds = file), expected)
})
