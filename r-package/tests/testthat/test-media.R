test_that("a ggplot is drawn at the video's size, on white", {
  skip_if_not_installed("ggplot2")
  skip_if_not_installed("magick")
  plot <- ggplot2::ggplot() +
    ggplot2::annotate("point", 0, 0, size = 60, colour = "red") +
    ggplot2::theme_void()
  withr::local_pdf(NULL)
  device <- grDevices::dev.cur()
  drawn <- sent_picture(plot, size = c(height = 64, width = 96))
  expect_identical(grDevices::dev.cur(), device)
  colours <- as.matrix(as.raster(drawn))
  expect_identical(dim(colours), c(64L, 96L))
  expect_identical(colours[cbind(c(1, 32), c(1, 48))], c("#ffffffff", "#ff0000ff"))
  expect_identical(pixels(image = plot, size = "96x64"), pixels(image = drawn, size = "96x64"))

  expect_identical(dim(as.raster(sent_picture(plot, model = "demo"))), c(128L, 128L))
  broken <- ggplot2::ggplot(data.frame(a = 1), ggplot2::aes(a, no_such)) + ggplot2::geom_point()
  expect_input_error(clip(keyframes = list(at = 0.1, image = broken)), "keyframes", "no_such")
})

test_that("a magick image is the same picture as its file", {
  skip_if_not_installed("magick")
  file <- write_ppm(picture())
  image <- magick::image_read(file)
  expect_identical(pixels(image = image), pixels(image = file))
  expect_input_error(clip(image = c(image, image)), "image", "2 frames")
})

test_that("a vector, a matrix and a ts are sounds, and read_audio() gives them back", {
  left <- 0.3 * sin(seq_len(22050) / 10)
  both <- cbind(left, right = rev(left) / 2)
  v <- clip(frames = NULL, audio = both, sample_rate = 44100)
  heard <- read_audio(v)
  expect_identical(c(v$frames, stats::frequency(heard)), c(12, 44100))
  expect_identical(colnames(heard), c("left", "right"))
  expect_lt(max(abs(unclass(heard) - both)), 1e-6)
  expect_identical(read_audio(v$path), heard)
  series <- stats::ts(both, frequency = 44100)
  expect_identical(pixels(frames = NULL, audio = series), read_frames(v))

  mixed <- clip(frames = 12, mix = left, sample_rate = 44100)
  expect_lt(max(abs(read_audio(mixed)[, "right"] - left)), 1e-6)
  expect_identical(read_frames(mixed), pixels(frames = 12))
  shots <- data.frame(prompt = red, audio = I(list(left)))
  expect_identical(plan_track(shots, sample_rate = 22050, pipeline = demo())$frames, 24L)
})

test_that("an array and a magick animation are footage, frame for frame", {
  skip_if_not_installed("magick")
  frames <- pixels()
  shown <- function(footage, ...) pixels(data.frame(footage = I(list(footage))), ...)
  expect_identical(max(abs(shown(frames, fps = 29.97) - frames)), 0)
  animation <- do.call(c, lapply(1:9, function(n) magick::image_read(as.raster(frames[, , , n]))))
  expect_identical(max(abs(shown(animation) - frames)), 0)
  expect_identical(max(abs(shown(frames[, , 1, ])[, , 3, ] - frames[, , 1, ])), 0)
  for (reference in list(frames, animation)) {
    expect_error(clip(reference = reference), "`ic_lora`", class = "ltxchain_input_error")
  }
  expect_input_error(clip(reference = frames[, , 1, 1]), "reference", "height x width x frames")
  expect_input_error(clip(seconds = array(0, c(512, 512, 3))), "seconds", "786,432 elements")
})
