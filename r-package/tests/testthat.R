library(testthat)
library(ltxchain)

# One set of tests runs on both routes, beside the files that are named after one.
for (route in strsplit(Sys.getenv("LTXCHAIN_TEST_ROUTES", "local server"), " ")[[1]]) {
  withr::with_envvar(c(LTXCHAIN_TEST_ROUTE = route), {
    test_check("ltxchain", filter = if (route == "local") "server" else "local", invert = TRUE)
  })
}
