test_that("a grid gives a video for each row, and its results are a data frame", {
  grid <- expand.grid(prompt = c(red, blue), seed = 1:2)[-2, ]
  grid$group <- c("a", "b", "c")
  folder <- file.path(withr::local_tempdir(), "sweep/")
  expect_message(
    results <- render(render_tracks, grid, folder, frames = 9, size = "64x64"), "`group`"
  )
  table <- as.data.frame(results)
  expect_identical(table$prompt, grid$prompt)
  expect_identical(table[c("seed", "group")], data.frame(seed = grid$seed, group = grid$group))
  expect_identical(table$seconds, rep(9 / 24, 3))
  expect_match(basename(table$path[3]), "^a-blue-ball-on-a-white-background-[0-9a-f]{10}.mp4$")
  alone <- clip(blue, seed = 2, output = NULL)
  expect_identical(read_frames(results[[3]]), read_frames(alone))
  expect_identical(as.data.frame(c(results[1:2], alone))$seed, c(1L, 2L, 2L))
  expect_identical(as.data.frame(alone)$path, alone$path)
  expect_identical(dim(as.data.frame(results[0])), c(0L, 14L))
  expect_output(print(results), "<ltxchain videos> 3 in .*a-blue")
  expect_output(print(results), "black background\\s.* white backgr[.]{3}")
  expect_input_error(txt2vid(results[1], "b.mp4"), "prompt", "video = v")
})

test_that("a track that fails leaves its error in its place", {
  skip_without_python()
  cast <- data.frame(name = "ball", lora = paste0(write_lora(), ":1", strrep("0", 38)))
  grid <- data.frame(prompt = c("@ball", red))
  expect_warning(
    videos <- render(render_tracks, grid, cast = cast, frames = 9, size = "64x64"),
    "Track 1 failed: .*non-finite",
    class = "ltxchain_warning"
  )
  expect_s3_class(videos[[1]], "ltxchain_error")
  table <- as.data.frame(videos)
  expect_identical(table$prompt, grid$prompt)
  expect_identical(table$health == "failed", c(TRUE, FALSE))
})

sweep <- function(grid, ...) render(render_tracks, grid, ..., frames = 9, size = "64x64")

test_that("a file is named by what it is, so only new rows are rendered and none is replaced", {
  folder <- withr::local_tempdir()
  first <- sweep(data.frame(prompt = red, seed = 1), folder)
  more <- sweep(data.frame(prompt = red, seed = c(2, 1, 1)), folder)
  expect_identical(vapply(more, function(v) v$chunks$reused, NA), c(FALSE, TRUE, TRUE))
  expect_identical(more[[2]]$path, first[[1]]$path)
  image <- write_ppm(picture())
  sweep(data.frame(prompt = red, seed = 1, image = image), folder)
  write_ppm(1 - picture(), image)
  sweep(data.frame(prompt = red, seed = 1, image = image), folder)
  expect_length(list.files(folder, "mp4$"), 4)
  expect_identical(read_frames(first[[1]]), read_frames(more[[2]]))
})

test_that("rows that repeat get seeds from R's generator, which a new row leaves alone", {
  folder <- withr::local_tempdir()
  seeds <- function(state, grid) {
    as.data.frame(suppressMessages(withr::with_seed(state, sweep(grid, folder))))$seed
  }
  grid <- data.frame(prompt = red, rep = 1:2)
  first <- seeds(1, grid)
  expect_identical(first == 0, c(TRUE, FALSE))
  expect_identical(seeds(1, rbind(data.frame(prompt = blue, rep = 1), grid)), c(0L, first))
  expect_false(seeds(2, grid)[2] == first[2])
})

test_that("columns come back as they went in, whatever their names, with one notice", {
  skip_if_not_installed("tibble")
  grid <- tibble::tibble(
    prompt = factor(c(red, blue)), speed = factor(c("fast", "slow"), c("slow", "fast")),
    mode = as.Date("2025-01-01") + 0:1, step = list(1:3, stats::lm(dist ~ speed, datasets::cars)),
    health = c(TRUE, NA), image = list(NULL, picture())
  )
  notices <- capture_messages(results <- sweep(grid))
  expect_length(notices, 1)
  expect_match(notices, "`speed` (which is not `seed`)", fixed = TRUE)
  table <- tibble::as_tibble(results)
  expect_identical(table[names(grid)[-5]], grid[-5])
  expect_identical(table$health.1, grid$health)
  expect_identical(as.data.frame(c(results[2], clip()))$mode, grid$mode[c(2, NA)])

  withr::local_pdf(NULL)
  grDevices::dev.control("enable")
  plot(results)
  drawn <- unlist(lapply(grDevices::recordPlot()[[1]], function(step) as.list(step[[2]])), FALSE)
  expect_identical(Filter(grDevices::is.raster, drawn)[[2]], as.raster(results[[2]], 5))
  expect_identical(par("mfrow"), c(1L, 1L))
})
