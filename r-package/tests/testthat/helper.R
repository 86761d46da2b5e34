red <- "a red ball on a black background"
blue <- "a blue ball on a white background"

on_server <- Sys.getenv("LTXCHAIN_TEST_ROUTE") == "server"
tests_python <- if (has_ltxchain()) find_python()
token <- "a-token-for-tests"

skip_without_python <- function() {
  testthat::skip_if(is.null(tests_python), "the Python half is not installed")
}

# The demo model, on a free port of this machine.
start_server <- function(root = tempfile("server-")) {
  log <- tempfile()
  flags <- c("--model", "demo", "--device", "cpu", "--port", "0", "--root", root)
  process <- processx::process$new(
    tests_python, c("-m", "ltxchain", "serve", flags),
    stdout = log, stderr = "2>&1", env = python_variables(LTXCHAIN_TOKEN = token)
  )
  address <- function() unlist(regmatches(said <- readLines(log), gregexpr("http://\\S+", said)))
  wait_until(function() length(suppressWarnings(address())) || !process$is_alive())
  if (!length(address())) stop(paste(readLines(log), collapse = "\n"))
  list(process = process, url = address()[1], root = root)
}

stop_server <- function(server) {
  server$process$interrupt()
  server$process$wait(30000)
  server$process$kill()
}

# One pipeline for all tests, since a worker takes seconds to start.
demo <- local({
  pipeline <- NULL
  function() {
    skip_without_python()
    if (is.null(pipeline)) pipeline <<- load_pipeline("demo", device = "cpu")
    pipeline
  }
})

# The miniature's clips may well be called flat or frozen, and the tests' picture is cropped.
ignoring_health <- function(code) {
  withCallingHandlers(code, ltxchain_warning = function(warning) {
    is_expected <- grepl("^The picture | is cropped ", conditionMessage(warning))
    if (is_expected) invokeRestart("muffleWarning")
  })
}

mkv <- function() tempfile(fileext = ".mkv")

# A short lossless clip. A setting given as NULL is left out.
clip <- function(prompt = red, ...) {
  skip_without_python()
  arguments <- list(output = mkv(), frames = 9, size = "64x64", seed = 1, progress = FALSE)
  if (is.data.frame(prompt)) arguments$frames <- NULL
  if (!"model" %in% ...names()) arguments$pipeline <- demo()
  arguments[...names()] <- list(...)
  ignoring_health(do.call("txt2vid", c(list(prompt), arguments)))
}

pixels <- function(...) read_frames(clip(...))

expect_differs <- function(a, b) {
  testthat::expect_identical(dim(a), dim(b))
  testthat::expect_false(identical(a, b))
}

expect_input_error <- function(code, argument, regexp = NULL) {
  error <- testthat::expect_error(code, regexp, class = "ltxchain_input_error")
  testthat::expect_s3_class(error, "ltxchain_error")
  testthat::expect_identical(error$argument, argument)
}

python <- function(code, ...) {
  variables <- python_variables(TMPDIR = tempdir())
  processx::run(tests_python, c("-c", code, ...), env = variables)$stdout
}

# Height x width x 3, with no symmetry that could hide a transposition.
picture <- function(height = 48, width = 80) {
  levels <- c(outer(1:height, 1:width, function(y, x) 3 * x), rep(4 * (1:height), width))
  array(c(levels, rep(200, height * width)) / 255, c(height, width, 3))
}

# The picture that a call was given, as its script keeps it.
sent_picture <- function(image, ...) {
  skip_without_python()
  script <- file.path(withr::local_tempdir(), "film.toml")
  write_track(data.frame(prompt = red, image = I(list(image))), script, ...)
  magick::image_read(read_track(script)$shots$image)
}

write_ppm <- function(image, path = tempfile(fileext = ".ppm")) {
  header <- charToRaw(sprintf("P6 %d %d 255\n", ncol(image), nrow(image)))
  writeBin(c(header, as.raw(round(255 * aperm(image, 3:1)))), path)
  path
}

write_tone <- function(seconds, path = tempfile(fileext = ".au")) {
  header <- writeBin(c(24L, -1L, 3L, 48000L, 1L), raw(), endian = "big") # 16-bit mono at 48 kHz
  samples <- as.integer(9000 * sin(seq_len(48000 * seconds) / 10))
  writeBin(c(charToRaw(".snd"), header, writeBin(samples, raw(), 2, endian = "big")), path)
  path
}

write_script <- function(..., path = tempfile(fileext = ".toml")) {
  shot <- c("[[shot]]", sprintf("prompt = '%s'", red), "frames = 9", ...)
  writeLines(c("size = '64x64'", shot), path)
  path
}

write_lora <- function(path = tempfile(fileext = ".safetensors"), seed = 0) {
  python("
import sys, pathlib, numpy, ltxchain
from safetensors import safe_open
from safetensors.numpy import save_file
layer = 'diffusion_model.transformer_blocks.0.attn1.to_v'
demo = pathlib.Path(ltxchain.__file__).parent / 'demo/weights/model.safetensors'
with safe_open(demo, 'np') as f:
    rows, columns = f.get_slice(f'model.{layer}.weight').get_shape()
draw = lambda *shape: numpy.random.default_rng(int(sys.argv[2])).normal(0, 0.3, shape).astype('f')
save_file({f'{layer}.lora_A': draw(2, columns), f'{layer}.lora_B': draw(rows, 2)}, sys.argv[1])
", path, seed)
  path
}

render <- function(verb, ...) ignoring_health(verb(..., pipeline = demo(), progress = FALSE))

two_shots <- data.frame(prompt = c(red, blue), frames = 9, join = c(NA, "cut"))

# A worker that has started, and has loaded nothing.
ready_worker <- function() {
  ask("close", server = NULL)
  current_worker()
}

worker_pid <- function() current_worker()$process$get_pid()

# Another R session, which runs `code` with the package attached.
start_r <- function(code, env = character()) {
  script <- tempfile(fileext = ".R")
  writeLines(c("library(ltxchain)", deparse(code)), script)
  libraries <- paste(.libPaths(), collapse = .Platform$path.sep)
  processx::process$new(
    file.path(R.home("bin"), "Rscript"), c("--vanilla", script),
    stdout = "|", stderr = "2>&1", env = c("current", R_LIBS = libraries, R_TESTS = "", env)
  )
}

# Until the test ends or calls what this gives, a render stands still before its second preview.
hold_second_preview <- function(test = parent.frame()) {
  file.create(Sys.getenv("TEST_HOLD_FILE"))
  release <- function() unlink(Sys.getenv("TEST_HOLD_FILE"))
  withr::defer(release(), test)
  release
}

wait_until <- function(is_done) {
  deadline <- Sys.time() + 600 # Only a fault takes so long.
  while (!is_done() && Sys.time() < deadline) Sys.sleep(0.05)
  is_done()
}
