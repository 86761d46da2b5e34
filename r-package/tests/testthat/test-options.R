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
  write_lora(file, seed = 1)
  expect_differs(with_lora(file), full)
})

test_that("a model named in a call stays loaded for the next", {
  loads <- function() {
    skip_without_python()
    v <- clip(model = "demo", device = "cpu", precision = "fp32")
    sum(v$phases$seconds[v$phases$name == "load"])
  }
  expect_gt(loads(), 10 * loads())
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

test_that("plans are data frames that bind, and match the render", {
  shots <- data.frame(prompt = c(red, blue), frames = c(9, 8))
  plans <- rbind(
    plan_track(shots, size = "64x64", pipeline = demo()),
    plan_track(write_script(), pipeline = demo()),
    plan_track(seconds = 10, model = "demo", ram = "1MiB")
  )
  expect_output(print(plans[3, ]), "240 frames \\(10 s\\) at 128x128.*3 new.*It does not fit")
  expect_output(print(plans[1, c("fits", "frames")]), "fits frames")
  expect_identical(plans$frames, c(17L, 9L, 240L))
  expect_identical(plans$fits, c(TRUE, TRUE, FALSE))
  expect_identical(is.na(plans$problem), plans$fits)
  expect_identical(plans$chunks[[1]], clip(shots)$chunks[c("start", "end", "shot", "retake")])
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
