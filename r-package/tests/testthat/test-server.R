skip_if_not(on_server, "these are for the server's route")
skip_without_python()

test_that("this R has no Python half, and says what needs one", {
  expect_false(has_ltxchain())
  expect_error(doctor(), "not installed", class = "ltxchain_setup_error")
  expect_error(open_studio(tempfile()), "studio needs it", class = "ltxchain_setup_error")
})

test_that("a server is named by a pipeline, an option or a variable, and then reads the results", {
  demo()
  withr::local_envvar(LTXCHAIN_SERVER = NA)
  pipe <- connect_pipeline(paste0(sub("http://", "", server$url), "/v1/"))
  expect_output(print(pipe), paste("'demo', at", server$url), fixed = TRUE)
  v <- clip(pipeline = pipe)
  close(pipe)
  expect_identical(dim(read_frames(v, 1)), c(64L, 64L, 3L, 1L))
  expect_error(plan_track(model = "demo"), "connect_pipeline", class = "ltxchain_setup_error")
  withr::local_options(ltxchain.server = server$url)
  expect_true(plan_track(model = "demo")$fits)
  expect_identical(server_address("studio-pc"), "http://studio-pc:8760")
  expect_input_error(connect_pipeline("ftp://studio-pc"), "url", "such as")
  expect_no_match(conditionMessage(expect_error(server_address("http://me:secret@pc"))), "secret")
})

test_that("a wrong token and an unreachable server are classed errors, with their remedies", {
  withr::with_envvar(c(LTXCHAIN_TOKEN = "wrong"), {
    expect_error(connect_pipeline(), "Set LTXCHAIN_TOKEN", class = "ltxchain_token_error")
  })
  withr::local_envvar(LTXCHAIN_TOKEN = NA, XDG_DATA_HOME = withr::local_tempdir())
  expect_error(connect_pipeline(), "needs a token", class = "ltxchain_server_error")
  dir.create(kept <- file.path(Sys.getenv("XDG_DATA_HOME"), "ltxchain"))
  writeLines(token, file.path(kept, "token"))
  expect_s3_class(connect_pipeline(), "ltxchain_pipeline")
  expect_identical(token_for("http://studio-pc:8760"), "")
  # This server speaks no TLS, so nothing answers.
  unanswered <- sub("http", "https", server$url)
  expect_error(connect_pipeline(unanswered), "ltxchain serve", class = "ltxchain_unreachable_error")
  expect_error(connect_pipeline(paste0(server$url, "/other")), class = "ltxchain_server_error")
})

test_that("no pipeline, job, result or error holds the token", {
  job <- clip(wait = FALSE)
  error <- expect_error(connect_pipeline(sub("http", "https", server$url)))
  saved <- serialize(list(demo(), job, ignoring_health(job$result()), error[names(error)]), NULL)
  expect_length(grepRaw(server$url, saved, fixed = TRUE), 1)
  expect_length(grepRaw(token, saved, fixed = TRUE), 0)
})

test_that("options must be the server's own, and so must a script's model", {
  expect_input_error(clip(model = "ltx-2.5"), "model", "the server's is 'demo'")
  expect_input_error(clip(model = "demo", precision = "int8"), "precision", "`ltxchain serve`")
  expect_warning(plan_track(vram = "8GiB"), "`vram` plays no part", class = "ltxchain_warning")
  script <- write_track(two_shots, tempfile(fileext = ".toml"), model = "ltx-2.5")
  expect_identical(read_track(script)$model, "ltx-2.5")
  expect_input_error(plan_track(script), "model", "the server's is 'demo'")
  expect_true(plan_track(script, model = "demo")$fits)
})

test_that("a LoRA is known by the digest that the server has for it", {
  writeBin(as.raw(seq_len(2^20 + 5) %% 251), file <- tempfile())
  code <- "import sys; from ltxchain.checkpoint.named_weights import digest_of as of
print(of(sys.argv[1], 'lora'), end='')"
  call <- list2env(list(server = server$url, paths = list(lora = file)))
  expect_identical(about_weights(call, list(name = file, digest = TRUE)), python(code, file))
  call$paths <- list()
  expect_error(about_weights(call, list(name = file)), class = "ltxchain_server_error")
  expect_input_error(load_pipeline("demo", lora = stats::setNames(0.5, file)), "lora", "at 0.5")
})

test_that("a script's media go up, by its own names for them, and messages name no other folder", {
  folder <- withr::local_tempdir()
  dir.create(file.path(folder, "art work"))
  image <- write_ppm(picture(), file.path(folder, "art work", "caf\u00e9.ppm"))
  script <- write_script('image = "art work/caf\\u00E9.ppm"', path = file.path(folder, "a.toml"))
  video <- render(render_track, script, mkv(), work = "w")
  expect_identical(read_frames(video), pixels(image = image, seed = 0))
  expect_true(dir.exists(file.path(server$root, "work", "w")))
  unlink(image)
  error <- expect_error(read_track(script), image, fixed = TRUE)
  expect_no_match(conditionMessage(error), server$root, fixed = TRUE)
})

test_that("a server gets no file that the call does not name, and writes none", {
  folder <- withr::local_tempdir()
  private <- file.path(folder, "a.png")
  file.create(private)
  script <- write_script("image = 'art/a.png' # not a.png", path = file.path(folder, "a.toml"))
  call <- list2env(list(server = server$url, verb = "pin_seeds", paths = list(
    track = script, clips = folder
  )))
  not_understood <- function(code) expect_error(code, class = "ltxchain_server_error")
  not_understood(own_file(call, private))
  not_understood(write_reply_file(call, list(path = private, content = raw(1))))
  not_understood(fetch_video(call, list(), private))
  not_understood(path_in(call, "clips", list(name = "../a.png")))
  expect_identical(file.size(private), 0)
})

test_that("more frames than one answer holds are refused at once", {
  expect_error(read_frames(clip(), rep(1, 30000)), "fewer", class = "ltxchain_memory_error")
})

test_that("a job that waits says so, and Ctrl-C then cancels it", {
  skip_on_os("windows")
  hold_second_preview()
  ahead <- clip(two_shots, preview = tempfile(), wait = FALSE)
  withr::defer(ahead$cancel())
  interrupt <- function(label, done, total) {
    expect_match(label, "number 1 in the server's queue")
    system2("sh", c("-c", shQuote(paste("sleep 0.3; kill -INT", Sys.getpid()))), wait = FALSE)
  }
  expect_true(wait_until(function() ahead$status() == "running"))
  expect_message(
    outcome <- tryCatch(clip(progress = interrupt), interrupt = function(...) "interrupted"),
    "call it again with output = "
  )
  expect_identical(outcome, "interrupted")
  expect_identical(ask_server(server$url, "GET", "/jobs?limit=1")$data[[1]]$status, "cancelled")
})
