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
