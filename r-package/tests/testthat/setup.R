withr::local_envvar(
  LTXCHAIN_CACHE = withr::local_tempdir(.local_envir = teardown_env()),
  HOME = withr::local_tempdir(.local_envir = teardown_env()),
  HF_HUB_OFFLINE = "1",
  .local_envir = teardown_env()
)
withr::defer(stop_worker(), teardown_env())
