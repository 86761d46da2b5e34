# These run last, and as few as possible start a worker that imports torch.

# Signals the process `target` once the render to `output` has finished a chunk.
signal_after_a_chunk <- function(signal, target, output) {
  code <- "
import glob, os, signal, sys, time
# The work folder holds the prompt's embeddings, and then the chunks. It comes and goes as the
# render starts, which pathlib's search would not survive.
while len(glob.glob('*.safetensors', root_dir=sys.argv[3])) < 2:
    time.sleep(0.01)
os.kill(int(sys.argv[2]), getattr(signal, sys.argv[1]))
"
  arguments <- c("-c", code, signal, target, paste0(output, ".work"))
  processx::process$new(find_python(), arguments, env = python_variables(), stderr = "")
}

chained <- function(frames, output) clip(frames = frames, window = 17, overlap = 9, output = output)

test_that("Ctrl-C stops the render, keeps its chunks, and spares the worker", {
  skip_on_os("windows")
  demo()
  worker <- worker_pid()
  output <- mkv()
  sender <- signal_after_a_chunk("SIGINT", Sys.getpid(), output)
  withr::defer(sender$kill())
  expect_message(
    outcome <- tryCatch(chained(801, output), interrupt = function(...) "interrupted"),
    "call it again with output = .* and seed = 1"
  )
  expect_identical(outcome, "interrupted")
  resumed <- chained(25, output)
  expect_identical(resumed$chunks$reused_stages[1], 1L)
  expect_identical(worker_pid(), worker)
})

test_that("a worker killed in a render gives a clear error, and the next call resumes", {
  skip_on_os("windows")
  demo()
  ready_worker()
  output <- mkv()
  sender <- signal_after_a_chunk("SIGKILL", worker_pid(), output)
  withr::defer(sender$kill())
  expect_message(
    expect_error(chained(801, output), "died \\(signal 9\\)", class = "ltxchain_worker_error"),
    "call it again"
  )
  expect_identical(chained(25, output)$chunks$reused_stages[1], 1L)
})

test_that("a closed or forgotten pipeline holds no model, and a copy is no owner", {
  restored <- unserialize(serialize(demo(), NULL))
  expect_output(print(restored), "a copy")
  expect_identical(pixels(pipeline = restored), pixels())
  close(restored)
  expect_output(print(demo()), "open")

  other <- load_pipeline("demo")
  close(other)
  close(other)
  expect_input_error(clip(pipeline = other), "pipeline", "closed")
  load_pipeline("demo") # That this is let go is shown below, where the worker ends.
})

test_that("a pipeline that is sent to a future loads itself there, and its video outlasts it", {
  skip_if_not_installed("future")
  pipe <- demo()
  earlier <- future::plan(future::multisession, workers = I(1))
  withr::defer(future::plan(earlier))
  prompt <- red
  there <- future::value(future::future({
    v <- suppressWarnings(
      txt2vid(prompt, frames = 9, size = "64x64", seed = 1, pipeline = pipe)
    )
    stop_worker()
    list(video = v, process = Sys.getpid(), folder = tempdir())
  }, conditions = "error"))
  expect_false(there$process == Sys.getpid())
  future::plan(future::sequential)
  expect_false(startsWith(there$video$path, there$folder))
  expect_identical(read_frames(there$video), pixels(output = NULL))
})

test_that("a forked R leaves its parent's worker alone", {
  skip_on_os("windows")
  v <- clip()
  worker <- worker_pid()
  child <- parallel::mcparallel(list(read_frames(v, 1), worker_pid()))
  theirs <- parallel::mccollect(child)[[1]]
  expect_identical(theirs[[1]], read_frames(v, 1))
  expect_false(theirs[[2]] == worker)
  expect_identical(worker_pid(), worker)
})

test_that("closing the last pipeline ends the worker", {
  pipe <- demo()
  withr::defer(pipe$closed <- FALSE)
  gc()
  process <- current_worker()$process
  close(pipe)
  expect_false(process$is_alive())
})

test_that("starting a worker leaves R's generator alone, and a dead one is replaced", {
  skip_without_python()
  stop_worker()
  withr::local_seed(1)
  state <- .Random.seed
  ready_worker()$process$kill()
  expect_identical(.Random.seed, state)
  expect_message(expect_input_error(txt2vid(red, seconds = 0), "seconds"), "had ended")
})

test_that("a saved job holds no variable of the environment, since any may be a token", {
  skip_without_python()
  withr::local_envvar(HF_TOKEN = "hf_a_secret")
  job <- txt2vid(red, seconds = 0, wait = FALSE)
  expect_input_error(job$result(), "seconds")
  expect_length(grepRaw("hf_a_secret", serialize(job, NULL), fixed = TRUE), 0)
})

test_that("folders that vanish under the session give no raw error", {
  skip_without_python()
  skip_on_os("windows")
  unlink(ready_worker()$folder, recursive = TRUE)
  expect_input_error(txt2vid(red, seconds = 0), "seconds")
  withr::local_dir(withr::local_tempdir())
  unlink(getwd(), recursive = TRUE)
  expect_error(txt2vid(red), "working directory", class = "ltxchain_input_error")
})

test_that("no worker outlives R, even when R is killed", {
  skip_without_python()
  skip_on_os("windows")
  note <- tempfile()
  r <- start_r(bquote({
    asNamespace("ltxchain")$ask("close", server = NULL)
    worker <- asNamespace("ltxchain")$current_worker()
    cat(worker$process$get_pid(), file = .(note))
    Sys.sleep(600)
  }), c(TMPDIR = withr::local_tempdir()))
  expect_true(wait_until(function() isTRUE(file.size(note) > 0)))
  worker <- scan(note, quiet = TRUE)
  is_running <- function() {
    code <- "import sys, psutil
try: print(psutil.Process(int(sys.argv[1])).status() != 'zombie')
except psutil.NoSuchProcess: print(False)"
    as.logical(trimws(python(code, worker)))
  }
  expect_true(is_running())
  tools::pskill(r$get_pid(), tools::SIGKILL)
  expect_true(wait_until(Negate(is_running)))
})
