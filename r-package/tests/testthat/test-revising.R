test_that("a draft, its takes, the price of an edit and pinning share one work folder", {
  folder <- withr::local_tempdir()
  work <- file.path(folder, "work")
  shots <- cbind(two_shots, name = c("one", "two"))
  shots$join <- "cut"
  film <- function(verb, track, ...) render(verb, track, ..., size = "64x64", work = work)
  price <- function(shots) plan_track(shots, size = "64x64", work = work, pipeline = demo())

  draft <- film(render_track, shots, draft = TRUE)
  expect_identical(draft[c("draft", "width")], list(draft = TRUE, width = 32L))
  expect_output(print(price(shots)), "2 new and 0 reused.*refines the draft")
  whole <- film(render_track, shots, clips = file.path(folder, "clips"), prune = TRUE)
  expect_identical(whole$chunks$reused_stages, c(1L, 1L))
  expect_length(Sys.glob(file.path(folder, "clips", "*.mp4")), 2)
  part <- film(render_track, shots, shots = "two")
  expect_identical(part$shots$name, "two")
  expect_identical(video_info(part)$shots, 2L)

  swapped <- shots[c(2, NA, 1), ]
  expect_match(price(swapped)$notices[[1]], "run `pin_seeds(track, work = \"", fixed = TRUE)
  pinned <- pin_seeds(swapped, work = work)
  expect_identical(pinned$seed, c(1L, NA, 0L))
  expect_identical(price(pinned)$shots[[1]]$new, c(0L, 0L))

  takes <- film(render_takes, shots, file.path(folder, "takes"), shot = "two", n = 2)
  expect_true(file.exists(attr(takes, "sheet")))
  expect_differs(read_frames(takes[[1]]), read_frames(takes[[2]]))
  shots$seed <- c(NA, as.data.frame(takes)$shot_seed[2])
  expect_identical(price(shots)$shots[[1]]$new, c(0L, 0L))
})

test_that("a chunk that is rendered only to be carried on from has no measures", {
  shots <- data.frame(prompt = c(red, blue), frames = 17)
  part <- render(render_track, shots, shots = 2, size = "64x64", window = 25, overlap = 9)
  expect_identical(is.na(part$chunks$contrast), c(TRUE, FALSE, FALSE))
  expect_identical(as.data.frame(part)$least_contrast, min(part$chunks$contrast[-1]))
  expect_output(print(part), "17 frames in 3 chunks")
  expect_length(dim(contact_sheet(part)), 3)
})

test_that("previews are told of as they are written", {
  seen <- list()
  clip(two_shots, on_preview = function(preview) seen <<- c(seen, list(preview)))
  expect_identical(vapply(seen, `[[`, 0L, "end"), c(9L, 18L))
  expect_identical(dim(read_frames(seen[[2]]$path, 9)), c(32L, 32L, 3L, 1L))
})

test_that("a file's tags render it again, and can be left out", {
  v <- clip(two_shots, retakes = data.frame(start = 0.1, end = 0.3, seed = 4))
  info <- video_info(v$path)
  expect_output(print(info), "model +demo")
  expect_identical(read_frames(render(render_track, info$track, mkv())), read_frames(v))
  expect_input_error(video_info(clip(tags = FALSE)), "video", "`tags = FALSE`")
})

test_that("a storyboard is read, edited, written and pinned", {
  skip_without_python()
  withr::local_dir(withr::local_tempdir())
  writeLines(c("[00:00.00]first words", "[00:04.00]last words"), "song.lrc")
  script <- storyboard(write_tone(8), lyrics = "song.lrc", fps = 25)
  track <- read_track(script)
  expect_match(track$shots$prompt[2], "last words")
  track$shots$prompt <- c(red, blue)
  write_track(track, "edited.json", size = "64x64")
  expect_identical(read_track("edited.json")$shots$prompt, c(red, blue))
  expect_identical(plan_track("edited.json", pipeline = demo())$frames, 200L)
  expect_input_error(storyboard(), "output", "never overwritten")
  expect_identical(pin_seeds(write_script()), data.frame(shot = 1L, seed = 0L))
})

test_that("guidance and references reach the model", {
  guided <- function(...) {
    pixels(model = "demo", device = "cpu", recipe = "guided", stages = 1, steps = 2, ...)
  }
  plain <- guided(scales = c(stg = 0, audio_stg = 0))
  expect_differs(guided(scales = list(stg = 1, stg_blocks = 1:2)), plain)
  expect_differs(guided(scales = c(stg = 0, audio_stg = 0), negative_prompt = blue), plain)
  expect_error(clip(reference = clip()), "`ic_lora`", class = "ltxchain_input_error")
})
