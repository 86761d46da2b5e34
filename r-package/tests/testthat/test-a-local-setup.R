# These run first, since they replace the worker that the others share.

expect_setup_error <- function(regexp) {
  testthat::expect_error(load_pipeline("demo"), regexp, class = "ltxchain_setup_error")
}

test_that("without Python, the error says how to get it", {
  withr::local_envvar(LTXCHAIN_PYTHON = NA, R_USER_DATA_DIR = withr::local_tempdir())
  expect_false(has_ltxchain())
  expect_setup_error("not installed. Run install_ltxchain.*connect_pipeline")
  withr::local_envvar(LTXCHAIN_PYTHON = "/no/such/python")
  expect_setup_error("/no/such/python, which is not a program")
})

test_that("a Python without ltxchain is reported, with its own words", {
  skip_without_python()
  skip_on_os("windows")
  empty <- withr::local_tempdir()
  python("import sys, venv; venv.create(sys.argv[1], symlinks=True)", empty)
  withr::local_envvar(LTXCHAIN_PYTHON = file.path(empty, "bin", "python"), PYTHONPATH = NA)
  expect_false(has_ltxchain())
  expect_setup_error("install_ltxchain.*No module named 'ltxchain'")
})

test_that("a version mismatch is reported, with its remedy", {
  skip_without_python()
  metadata <- file.path(withr::local_tempdir(), "ltxchain-9.9.9.dist-info")
  dir.create(metadata)
  writeLines(c("Name: ltxchain", "Version: 9.9.9"), file.path(metadata, "METADATA"))
  withr::local_envvar(PYTHONPATH = dirname(metadata))
  stop_worker()
  expect_false(has_ltxchain())
  expect_setup_error("has ltxchain 9.9.9. Install both from one source")
  expect_null(current_worker())
})

test_that("a source is a checkout, a wheel or a git URL, and never a bare name", {
  withr::local_dir(withr::local_tempdir())
  expect_input_error(install_ltxchain("ltxchain"), "source", "not on PyPI")
  expect_input_error(install_ltxchain(), "source")

  dir.create("ltxchain")
  file.create("ltxchain/pyproject.toml", "a.whl")
  expect_input_error(install_ltxchain("ltxchain", python = "no-such-python"), "python")
  expect_input_error(install_ltxchain("ltxchain", torch_index = "cu126"), "torch_index", "URL")
  expect_match(pip_requirement("a.whl", "storyboard"), "a.whl[r,storyboard]", fixed = TRUE)
  sources <- c("ltxchain", "a.whl", "https://example.org/a.git@v1", "git@example.org:a/b.git")
  expect_identical(pip_requirement("file:///a/b"), "ltxchain[r] @ git+file://localhost/a/b")
  expect_identical(unname(vapply(sources, pip_requirement, "")), c(
    paste0(normalizePath(sources[1:2]), "[r]"),
    "ltxchain[r] @ git+https://example.org/a.git@v1",
    "ltxchain[r] @ git+ssh://git@example.org/a/b.git"
  ))
})

test_that("Python is found under another name, past one that is too old", {
  skip_without_python()
  skip_on_os(c("windows", "mac"))
  folder <- withr::local_tempdir()
  old <- file.path(folder, "python3")
  writeLines(c("#!/bin/sh", "echo 3.9.2; echo $0"), old)
  Sys.chmod(old)
  recent <- normalizePath(find_python())
  withr::local_envvar(PATH = folder)
  expect_input_error(base_python(NULL), "python", "only Python 3.9.2 at ")
  file.symlink(recent, file.path(folder, "python3.12"))
  expect_identical(basename(base_python(NULL)$path), "python3.12")
  expect_true("/opt/homebrew/bin/python3" %in% python_names("Darwin"))
})

test_that("an install that fails leaves the earlier one in place", {
  skip_without_python()
  skip_on_os("windows")
  withr::local_envvar(R_USER_DATA_DIR = withr::local_tempdir(), PIP_NO_INDEX = "1")
  venv <- dirname(dirname(private_python()))
  python("import sys, venv; venv.create(sys.argv[1], symlinks=True)", venv)
  earlier <- file.path(Sys.glob(file.path(venv, "lib/*/site-packages")), "ltxchain-0.1.0.dist-info")
  dir.create(earlier)
  writeLines(c("Name: ltxchain", "Version: 0.1.0"), file.path(earlier, "METADATA"))
  writeLines("ltxchain-0.1.0.dist-info/METADATA,,", file.path(earlier, "RECORD"))
  install <- function(...) {
    install_ltxchain("file:///no/such/ltxchain-0.1.0-py3-none-any.whl", find_python(), ...)
  }
  said <- capture_messages(
    expect_output(expect_error(install(), "pip failed", class = "ltxchain_setup_error"))
  )
  expect_match(said, "Found Python 3[.][0-9.]+ at ", all = FALSE)
  expect_identical(grepl("only the miniature.*connect_pipeline", said[1]), !has_nvidia_driver())
  expect_true(file.exists(file.path(earlier, "METADATA")))
})
