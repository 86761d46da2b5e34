test_that("a script and a list give the same film, and a second render reuses it", {
  script <- write_script()
  scripted <- render(render_track, script, mkv())
  expect_identical(read_frames(scripted), pixels(seed = 0))

  track <- list(size = c(64, 64), shots = data.frame(prompt = red, frames = 9))
  expect_true(render(render_track, track, scripted$path, keep_work = FALSE)$chunks$reused)
  # The list is another film, so the script's work stays.
  expect_true(render(render_track, script, scripted$path, keep_work = FALSE)$chunks$reused)
  expect_false(dir.exists(paste0(scripted$path, ".work")))
})

test_that("a data frame takes its settings beside it", {
  shots <- data.frame(prompt = red, frames = 9)
  video <- render(render_track, shots, mkv(), size = "64x64", seed = 1)
  expect_identical(read_frames(video), pixels())
})

test_that("settings beside a script or a list override it", {
  expected <- pixels(size = "96x64")
  track <- list(size = "64x64", seed = 5, shots = data.frame(prompt = red, frames = 9))
  for (given in list(write_script(), track)) {
    video <- render(render_track, given, mkv(), size = "96x64", seed = 1)
    expect_identical(read_frames(video), expected)
  }
})

test_that("several tracks render in one call", {
  tracks <- list(a = write_script(), b = data.frame(prompt = blue, frames = 17))
  outputs <- c(mkv(), mkv())
  videos <- render(render_tracks, tracks, outputs)
  expect_identical(vapply(videos, `[[`, 0L, "frames"), c(a = 9L, b = 17L))
  expect_identical(videos$b$path, outputs[2])
  expect_length(render(render_tracks, write_script()), 1)
})

test_that("all tracks are checked before any is rendered", {
  outputs <- c(mkv(), mkv())
  scripts <- c(write_script(), write_script("join = 'wipe'"))
  expect_input_error(render(render_tracks, scripts, outputs), "tracks", "^track 2: .*wipe")
  expect_false(file.exists(outputs[1]))
  twice <- c(1, 1)
  expect_input_error(render(render_tracks, scripts[twice], outputs[twice]), "outputs", "different")
})

test_that("plans are data frames that bind, and match the render", {
  shots <- data.frame(prompt = c(red, blue), frames = c(9, 8))
  plans <- rbind(
    plan_track(shots, size = "64x64", pipeline = demo()),
    plan_track(write_script(), pipeline = demo()),
    plan_track(seconds = 10, model = "demo")
  )
  expect_output(print(plans[3, ]), "240 frames \\(10 s\\) at 128x128.*3 new.*It fits")
  expect_output(print(plans[1, c("fits", "frames")]), "fits frames")
  expect_identical(plans$frames, c(17L, 9L, 240L))
  expect_identical(plans$fits, rep(TRUE, 3))
  expect_identical(is.na(plans$problem), plans$fits)
  expect_identical(plans$chunks[[1]], clip(shots)$chunks[c("start", "end", "shot", "retake")])
})

test_that("no output replaces an input, whatever names the two have", {
  skip_on_os("windows")
  demo()
  withr::local_dir(withr::local_tempdir())
  dir.create("scripts")
  footage <- clip(output = "in.mkv")
  file.symlink("in.mkv", "link.mkv")
  lost <- "also an input, which would be lost"
  expect_input_error(clip(output = "in.mkv", video = "in.mkv"), "output", lost)
  expect_input_error(clip(output = "link.mkv", video = footage), "output", lost)
  script <- write_script("video = '../in.mkv'", path = "scripts/film.toml")
  expect_input_error(render(render_track, script, "in.mkv"), "output", lost)
  grid <- data.frame(prompt = c(red, blue), video = c("link.mkv", NA))
  expect_input_error(render(render_tracks, grid, c("a.mkv", "in.mkv")), "outputs", lost)
  twice <- c("a.mkv", "scripts/../a.mkv")
  expect_input_error(render(render_tracks, grid[1], twice), "outputs", "by two tracks")
  png::writePNG(picture(), "sheet.png")
  shots <- data.frame(prompt = red, sheet = "sheet.png")
  same <- "scripts/../sheet.png"
  expect_input_error(cast_sheet(shots, 1, same, pipeline = demo()), "file", "would be lost")
  expect_no_error(check_file(footage))
})

test_that("a file that is replaced by one of the same size and date is another file", {
  first <- write_ppm(picture())
  second <- write_ppm(1 - picture())
  Sys.setFileTime(c(first, second), "2020-01-01")
  before <- pixels(image = first)
  file.copy(second, first, overwrite = TRUE, copy.date = TRUE)
  expect_differs(pixels(image = first), before)
})

test_that("a script's model and LoRAs count from its folder, and survive being written elsewhere", {
  skip_without_python()
  withr::local_dir(withr::local_tempdir())
  dir.create("a/loras/run", recursive = TRUE)
  files <- file.path(getwd(), "a", c("m.safetensors", "x.safetensors", "loras/run/y.safetensors"))
  file.create(files)
  writeLines(con = "a/film.toml", c(
    "model = 'm.safetensors'", "ic_lora = ['x.safetensors', 0.25]",
    "lora = ['x.safetensors:0.5', 'loras/run/y.safetensors', 'owner/repo']",
    "[[shot]]", "prompt = 'a ball'"
  ))
  weights <- function(script) read_track(script)[c("model", "ic_lora", "lora")]
  expect_identical(weights("a/film.toml"), list(
    model = files[1], ic_lora = paste0(files[2], ":0.25"),
    lora = c(paste0(files[2], ":0.5"), files[3], "owner/repo")
  ))
  copy <- write_track(read_track("a/film.toml"), "copy.toml")
  expect_identical(weights(copy), weights("a/film.toml"))
  write_track(two_shots, "a/new.toml", model = "a/m.safetensors", lora = c("a/x.safetensors" = 0.5))
  expect_identical(
    read_track("a/new.toml")[c("model", "lora")],
    list(model = files[1], lora = paste0(files[2], ":0.5"))
  )
})

test_that("a JSON script may escape its slashes", {
  skip_without_python()
  image <- write_ppm(picture())
  text <- sprintf('{"shots": [{"prompt": "a ball", "image": "%s"}]}', image)
  writeLines(gsub("/", "\\/", text, fixed = TRUE), script <- tempfile(fileext = ".json"))
  expect_identical(read_track(script)$shots$image, image)
})
