test_that("the studio starts once for a script, shows its secret only to the browser, and closes", {
  skip_without_python()
  script <- write_script()
  opened <- character()
  open <- function(...) open_studio(script, ..., browser = function(url) opened <<- c(opened, url))
  expect_input_error(open(seconds = 3), "seconds")
  expect_error(open(precision = "int3"), "could not start.*int3", class = "ltxchain_error")
  studio <- open(pipeline = demo())
  withr::defer(close(studio))
  open()
  expect_match(opened, paste0("^", studio$url, "#token=."))
  expect_length(unique(opened), 1)
  expect_match(readLines(studio$url), "<html", all = FALSE)
  process <- the$studios[[studio$script]]$process
  close(studio)
  expect_false(process$is_alive())
  expect_identical(
    studio_flags(list(ic_lora = c(a = 0.5), pin = FALSE, ram = 2^35, work = NULL)),
    c("--ic-lora=a:0.5", "--no-pin", "--ram=34359738368")
  )
})
