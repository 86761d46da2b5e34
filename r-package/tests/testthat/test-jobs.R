long_film <- data.frame(prompt = red, frames = rep(9, 100), join = "cut")

test_that("a job leaves R free, gives previews, and keeps its chunks when cancelled", {
  earlier <- clip()
  output <- mkv()
  release <- hold_second_preview()
  job <- clip(long_film, output = output, preview = tempfile(), wait = FALSE)
  withr::defer(job$cancel())
  queued <- clip(wait = FALSE)
  expect_identical(nrow(queued$previews()), 0L)
  dropped <- clip(wait = FALSE)
  dropped$cancel()
  expect_true(wait_until(function() nrow(job$previews()) > 0))
  expect_identical(c(job$status(), queued$status()), c("running", "queued"))
  expect_gt(job$progress()$total, 0)
  expect_output(print(job), "running: .*%")
  expect_identical(dim(read_frames(job$previews()$path[1], 1)), c(32L, 32L, 3L, 1L))
  expect_identical(job$status(), "running")
  if (!on_server) {
    withr::with_envvar(c(HF_TOKEN = "another"), {
      expect_error(clip(wait = FALSE), "in the background", class = "ltxchain_worker_error")
    })
  }

  job$cancel()
  release()
  expect_error(job$result(), "and seed = 1", class = "ltxchain_cancelled_error")
  expect_identical(read_frames(ignoring_health(queued$result())), read_frames(earlier))
  expect_error(dropped$result(), class = "ltxchain_cancelled_error")
  expect_false(file.exists(dropped$output))
  expect_identical(c(job$status(), queued$status()), c("cancelled", "done"))
  expect_identical(clip(long_film[1, ], output = output)$chunks$reused_stages, 1L)
})

test_that("a job finishes with nobody looking, and its mistakes are its result", {
  wrong <- clip(frames = -1, wait = FALSE)
  job <- clip(wait = FALSE)
  expect_true(wait_until(function() {
    if (on_server) job$status() == "done" else file.exists(job$output)
  }))
  expect_identical(wrong$status(), "failed")
  expect_input_error(wrong$result(), "frames")
  expect_null(conditionCall(expect_error(wrong$result())))
  expect_identical(ignoring_health(job$result())$frames, 9L)
})

test_that("a job is a promise, and calls its functions when R is idle", {
  skip_if_not_installed("promises")
  got <- list()
  keep <- function(name) function(value, ...) got[[name]] <<- value
  job <- clip(two_shots, wait = FALSE, progress = keep("label"), on_preview = keep("preview"))
  promises::then(job, keep("video"))
  failing <- clip(long_film, wait = FALSE, progress = function(...) stop("in the callback"))
  promises::catch(failing, keep("error"))
  expect_true(ignoring_health(wait_until(function() {
    later::run_now()
    length(got) == 4
  })))
  expect_identical(c(got$video$frames, got$preview$shot), c(18L, 2L))
  expect_match(conditionMessage(got$error), "in the callback")
})
