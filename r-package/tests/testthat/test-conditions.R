test_that("errors name the R argument", {
  expect_input_error(clip(frames = NULL, seconds = -1), "seconds", "not -1$")
  expect_input_error(clip(frames = NULL, seconds = NaN), "seconds", "not NaN$")
  expect_input_error(clip(frames = NULL, seconds = Sys.Date()), "seconds", "class 'Date'")
  expect_input_error(clip(c(red, blue)), "prompt", "must be text.*several shots as a data frame")
  expect_input_error(clip(encode_prompt(demo(), red, progress = FALSE)), "prompt", "connector_emb")
  expect_input_error(plan_track(red, seconds = 3, model = "demo"), "track", "must end in .toml")
  expect_input_error(render_track(write_script(), seconds = 3), "seconds", "beside a script")
  expect_input_error(render_track(write_script(), seed = -3), "seed", "not -3")
  expect_input_error(render_tracks(two_shots), "tracks", "call render_track")
  expect_input_error(txt2vid(quote(stop("evaluated"))), "prompt", "R code")
  expect_input_error(txt2vid(red, modle = "demo"), "modle", "unknown")
  expect_input_error(clip(output = "film.avi"), "output")
  expect_input_error(clip(windw = 17), "windw", "did you mean `window`")
  expect_input_error(clip(precision = "int8"), "precision", "load_pipeline")
  expect_input_error(clip(pipeline = "demo"), "pipeline")
  expect_input_error(clip(progress = "yes"), "progress")
  expect_input_error(txt2vid(red, mkv(), 5), "...", "needs a name")
  expect_input_error(txt2vid(red, retake = 1, retake = 2), "retake", "twice")
  expect_input_error(load_pipeline("demo", seconds = 5), "seconds", "unknown argument")
  expect_input_error(render_track("no such.toml"), "track", "does not exist")
  expect_input_error(encode_prompt(demo(), red, "no/such/file", progress = FALSE), "file")
})

test_that("a wrong cell is blamed on its data frame", {
  shots <- data.frame(prompt = c(red, NA), frames = 9)
  expect_input_error(clip(shots), "prompt", "shot 2: prompt is missing")
  error <- expect_error(clip(data.frame(Prompt = c(red, "", red), Frames = c(9, NA, -1))))
  expect_identical(error[c("row", "column")], list(row = 3L, column = "Frames"))
  expect_input_error(clip(shots[0, ]), "prompt", "no rows")
  expect_input_error(clip(shots[1, ], seconds = 1), "seconds", "make it a column")
  expect_input_error(clip(retakes = data.frame(start = 5:6, end = 9)), "retakes", "past the end")
  expect_input_error(clip(keyframes = 3), "keyframes", "must be a data frame, not 3")
  expect_input_error(render_track(list(seed = 1)), "track", "add a row of shots")
  expect_input_error(clip(keyframes = list(at = 0.1, image = "no.png")), "keyframes", "no.png")
})

test_that("an array that is no picture is refused", {
  expect_input_error(clip(image = 255 * picture()), "image", "from 3 to 240")
  expect_input_error(clip(image = matrix(NA_real_, 8, 8)), "image", "no NA")
  expect_input_error(clip(image = array(0, c(3, 8, 8))), "image", "3 x 8 x 8")
  expect_input_error(clip(image = matrix("reddish", 8, 8)), "image", "not a colour")
})

test_that("an error shows the user's call, and their text is never markup", {
  error <- expect_error(clip(fps = "{stop('markup')}"), "{stop('markup')}", fixed = TRUE)
  expect_identical(conditionCall(error), quote(txt2vid()))
  expect_message(inform("{stop('markup')}"), "{stop('markup')}", fixed = TRUE)
})

test_that("warnings are R warnings, every time, and stay in the result", {
  long <- write_tone(3)
  for (time in 1:2) {
    expect_warning(v <- clip(audio = long), "is cut off", class = "ltxchain_warning")
  }
  expect_output(print(v), "Warning: audio .* is cut off")
  expect_identical(as.data.frame(v)$health, "warning")
})
