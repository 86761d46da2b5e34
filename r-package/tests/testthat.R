library(testthat)
library(ltxchain)

test_check("ltxchain")
