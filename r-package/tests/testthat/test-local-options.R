test_that("precisions reach the result", {
  quantised <- clip(model = "demo", device = "cpu", precision = "int8")
  expect_identical(quantised$precision, "int8")
  expect_differs(read_frames(quantised), pixels())
  expect_differs(pixels(model = "demo", device = "cpu", text_precision = "nf4"), pixels())
})

test_that("LoRAs and their strengths reach the result, even when the file is rewritten", {
  skip_without_python()
  file <- write_lora()
  with_lora <- function(lora) pixels(model = "demo", device = "cpu", lora = lora)
  expect_identical(with_lora(stats::setNames(0, file)), pixels())
  full <- with_lora(file)
  expect_differs(full, pixels())
  folder <- withr::local_tempdir()
  swept <- function() {
    grid <- data.frame(prompt = red, frames = 9, size = "64x64", lora = file)
    ignoring_health(render_tracks(grid, folder, model = "demo", device = "cpu", progress = FALSE))
  }
  earlier <- swept()[[1]]
  write_lora(file, seed = 1)
  expect_differs(with_lora(file), full)
  expect_differs(read_frames(swept()[[1]]), read_frames(earlier))
})

test_that("a model named in a call stays loaded for the next", {
  loads <- function() {
    skip_without_python()
    v <- clip(model = "demo", device = "cpu", precision = "fp32")
    "load" %in% v$phases$name
  }
  expect_identical(c(loads(), loads()), c(TRUE, FALSE))
})

test_that("budgets, residency and pinning reach the plan", {
  skip_without_python()
  plan <- function(...) plan_track(model = "demo", seconds = 1, vram = "16GiB", ram = 2^35, ...)
  roomy <- plan()
  expect_identical(c(roomy$vram_budget_bytes, roomy$ram_budget_bytes), c(2^34, 2^35))
  expect_gt(plan(residency = "streamed")$pinned_bytes, 0)
  expect_identical(plan(residency = "streamed", pin = FALSE)$pinned_bytes, 0)
  expect_false("streamed" %in% roomy$phases[[1]]$residency)
  expect_true("streamed" %in% plan(residency = "streamed")$phases[[1]]$residency)
})

test_that("a budget that is too small is a memory error", {
  error <- expect_error(clip(model = "demo", ram = "1MiB"), class = "ltxchain_memory_error")
  expect_s3_class(error, "ltxchain_error")
})

test_that("the other options reach the loader", {
  skip_without_python()
  expect_input_error(clip(model = "demo", text_encoder = "no such"), "text_encoder", "no such")
  expect_input_error(clip(model = "demo", upsampler = "no such"), "upsampler", "no such")
  expect_input_error(clip(model = "demo", ic_lora = c("no such" = 0.5)), "ic_lora", "no such")
  expect_input_error(load_pipeline("demo", device = "abacus"), "device", "abacus")
  expect_input_error(load_pipeline("demo", compile = "yes"), "compile", "yes")
})

test_that("doctor() is a data frame of checks", {
  skip_without_python()
  checks <- doctor("cpu", progress = FALSE)
  expect_named(checks, c("name", "value", "unit", "ok", "detail"))
  expect_type(checks$value, "double")
  expect_true(checks$ok[checks$name == "r_bridge"])
  expect_true(anyNA(checks$value) && anyNA(checks$ok))
  expect_output(print(checks), "torch [0-9].*r.bridge")
  part <- capture.output(print(checks[checks$name %in% c("ram", "fp32_error"), c("name", "value")]))
  expect_length(part, 3)
  expect_no_match(part, "e[+-]")
})

test_that("a plan for a smaller machine says that the film does not fit", {
  skip_without_python()
  plan <- plan_track(seconds = 10, model = "demo", ram = "1MiB")
  expect_output(print(plan), "It does not fit")
  expect_false(plan$fits || is.na(plan$problem))
})

test_that("a script chooses its model, unless an argument does", {
  skip_without_python()
  script <- write_track(two_shots, tempfile(fileext = ".toml"), model = "demo", size = "64x64")
  expect_identical(ignoring_health(render_track(script, shots = 1, progress = FALSE))$frames, 9L)
  expect_input_error(plan_track(script, model = "no such"), "model")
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

test_that("guidance reaches the model", {
  guided <- function(...) {
    pixels(model = "demo", device = "cpu", recipe = "guided", stages = 1, steps = 2, ...)
  }
  plain <- guided(scales = c(stg = 0, audio_stg = 0))
  expect_differs(guided(scales = list(stg = 1, stg_blocks = 1:2)), plain)
  expect_differs(guided(scales = c(stg = 0, audio_stg = 0), negative_prompt = blue), plain)
})

test_that("R and Python give identical frames", {
  ours <- clip(seed = 7, frames = 33, size = c(96, 64), window = 25, overlap = 9)
  theirs <- tempfile()
  python("
import sys, ltxchain
from ltxchain.media.frames import read_frames
video = ltxchain.txt2vid(sys.argv[1], sys.argv[2], model='demo', device='cpu', seed=7, frames=33,
                         size='96x64', window=25, overlap=9, progress=False)
read_frames(video.path).tofile(sys.argv[3])
", red, mkv(), theirs)
  theirs <- array(as.integer(readBin(theirs, raw(), 1e6)), c(3, 96, 64, 33))
  expect_identical(read_frames(ours), aperm(theirs, c(3, 2, 1, 4)) / 255)
  expect_identical(ours$chunks$end, c(25L, 33L))
})
