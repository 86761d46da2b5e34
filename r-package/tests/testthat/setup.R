withr::local_envvar(
  LTXCHAIN_CACHE = withr::local_tempdir(.local_envir = teardown_env()),
  HOME = withr::local_tempdir(.local_envir = teardown_env()),
  XDG_DATA_HOME = NA, R_USER_CACHE_DIR = NA, XDG_CACHE_HOME = NA,
  LTXCHAIN_SERVER = NA, LTXCHAIN_TOKEN = NA, HF_HUB_OFFLINE = "1", TEST_HOLD_FILE = tempfile(),
  .local_envir = teardown_env()
)
withr::local_envvar(
  PYTHONPATH = paste(
    setdiff(c(normalizePath(test_path("quick")), Sys.getenv("PYTHONPATH")), ""),
    collapse = .Platform$path.sep
  ),
  .local_envir = teardown_env()
)
withr::local_options(ltxchain.server = NULL, .local_envir = teardown_env())
withr::defer(stop_worker(), teardown_env())

if (on_server && !is.null(tests_python)) {
  server <- start_server()
  withr::defer(stop_server(server), teardown_env())
  # From here on, this is an R with no Python half.
  withr::local_envvar(
    LTXCHAIN_SERVER = server$url, LTXCHAIN_TOKEN = token, LTXCHAIN_PYTHON = NA,
    R_USER_DATA_DIR = withr::local_tempdir(.local_envir = teardown_env()),
    .local_envir = teardown_env()
  )
} else if (!is.null(tests_python)) {
  withr::local_envvar(LTXCHAIN_PYTHON = tests_python, .local_envir = teardown_env())
}
