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

  takes <- film(render_takes, shots, file.path(folder, "takes"), shot = "all", n = 1,
                format = "mkv")
  expect_identical(file.exists(attr(takes, "sheets")), c(TRUE, TRUE))
  expect_identical(as.data.frame(takes)$shot, 1:2)
  expect_match(as.data.frame(takes)$path, "takes/.*[.]mkv$")
  expect_differs(read_frames(takes[[1]]), read_frames(takes[[2]]))
  shots$seed <- c(NA, as.data.frame(takes)$shot_seed[2])
  expect_identical(price(shots)$shots[[1]]$new, c(0L, 0L))
})

test_that("a pinned table is the film whose seed txt2vid() drew, even after a trim and a CSV", {
  work <- withr::local_tempdir()
  shots <- data.frame(prompt = c(red, blue), frames = c(17, 9), join = "cut")
  film <- clip(shots, output = NULL, seed = NULL, work = work)
  pinned <- pin_seeds(shots, work = work)
  expect_identical(pinned$film_seed, rep(film$seed, 2))
  pinned$frames[1] <- 12
  saved <- capture.output(utils::write.csv(pinned[2:1, ], row.names = FALSE))
  pinned <- utils::read.csv(text = saved)
  plan <- plan_track(pinned, size = "64x64", work = work, pipeline = demo())
  expect_identical(plan$shots[[1]]$new, c(0L, 0L))
  again <- clip(pinned, output = NULL, seed = NULL, work = work)
  expect_identical(c(again$seed, sum(!again$chunks$reused)), c(film$seed, 0L))
  takes <- render(render_takes, pinned, tempfile(), shot = 1, n = 1, size = "64x64", work = work)
  expect_identical(takes[[1]]$seed, film$seed)
  pinned$film_seed[1] <- 1
  expect_input_error(clip(pinned), "prompt", "`film_seed` is the whole film's")
})

test_that("pinning a script says if its film had another seed", {
  output <- mkv()
  script <- write_script()
  render(render_track, script, output, seed = 9)
  expect_warning(pin_seeds(script, output), "Write seed = 9", class = "ltxchain_warning")
  expect_silent(pin_seeds(script, output, seed = 9))
  other <- mkv()
  expect_input_error(pin_seeds(script, other), "work", paste0("in '", other, ".work'"))
})

test_that("clips replace only their own earlier files", {
  folder <- withr::local_tempdir()
  output <- mkv()
  film <- function(shots) render(render_track, shots, output, size = "64x64", clips = folder)
  film(two_shots)
  film(two_shots[1, ])
  expect_length(clips <- list.files(folder, "mkv$", full.names = TRUE), 1)
  writeLines("mine", clips)
  expect_input_error(film(two_shots[1, ]), "clips", "changed")
  expect_identical(readLines(clips), "mine")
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
  script <- storyboard(write_tone(8, "song.au"), lyrics = "song.lrc", fps = 25)
  expect_match(readLines(script), '^audio = "song.au"', all = FALSE)
  expect_input_error(storyboard("song.au", "other.toml", bpm = 5), "bpm")
  expect_input_error(storyboard("song.au", "other.toml", beats_per_bar = 1), "beats_per_bar")
  track <- read_track(script)
  expect_match(track$shots$prompt[2], "last words")
  track$shots$prompt <- c(red, blue)
  write_track(track, "edited.json", size = "64x64")
  expect_identical(read_track("edited.json")$shots$prompt, c(red, blue))
  expect_identical(plan_track("edited.json", pipeline = demo())$frames, 200L)
  expect_input_error(storyboard(), "output", "never overwritten")
  script <- write_script("# A remark.")
  expect_identical(pin_seeds(script), data.frame(shot = 1L, seed = 0L, extent = "0+9+0"))
  expect_match(paste(readLines(script), collapse = " "), "extent = .*# A remark|# A remark.*extent")
  expect_identical(nrow(pin_seeds(script)), 0L)
})

test_that("a render's own recipe and decoder reach the model", {
  expect_input_error(clip(recipe = "detailed"), "recipe", "LTX-2.5")
  expect_error(plan_track(decoder = "diffusion", pipeline = demo()), "diffusion")
})
