#!/bin/sh
# Lints, builds and checks the R package as CRAN would, offline, against the Python in LTXCHAIN_PYTHON.
# The tests run twice: through R's own worker, and through a server with the Python half hidden.
# Without R it skips, unless LTXCHAIN_REQUIRE_R=1.
set -eu

packages="cli httr2 jsonlite openssl png processx rlang vctrs withr"
packages="$packages future ggplot2 knitr lintr magick readr rmarkdown roxygen2 shiny testthat tibble"
debian="r-base-core pandoc qpdf$(printf ' r-cran-%s' $packages)"

fail() {
    echo "R checks FAILED: $1" >&2
    exit 1
}

skip() {
    reason="$1. On Debian: apt-get install --no-install-recommends $debian"
    [ "${LTXCHAIN_REQUIRE_R:-}" != 1 ] || fail "LTXCHAIN_REQUIRE_R is 1, but $reason"
    echo "R checks SKIPPED: $reason" >&2
    exit 0
}

for program in R Rscript pandoc qpdf; do
    command -v "$program" >/dev/null || skip "$program is not installed"
done
missing=$(Rscript -e 'cat(setdiff(commandArgs(TRUE), .packages(all.available = TRUE)))' $packages)
[ -z "$missing" ] || skip "these R packages are not installed: $missing"

python=$(command -v "${LTXCHAIN_PYTHON:-}") || fail "set LTXCHAIN_PYTHON to a Python that has ltxchain[r]"
LTXCHAIN_PYTHON="$(cd "$(dirname "$python")" && pwd)/$(basename "$python")"
package=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$work"

# An empty repository stands in for CRAN, which the check would otherwise ask about the dependencies.
mkdir -p frames library repository/src/contrib
: >repository/src/contrib/PACKAGES
echo "options(repos = c(CRAN = 'file://$work/repository'))" >profile.R
unset LTXCHAIN_SERVER
export LTXCHAIN_PYTHON LTXCHAIN_CACHE="$work/cache" XDG_DATA_HOME="$work/data"
export HF_HUB_OFFLINE=1 R_PROFILE_USER="$work/profile.R"
export _R_CHECK_CRAN_INCOMING_REMOTE_=false _R_CHECK_SYSTEM_CLOCK_=false

# The linter and the tests need the package installed.
R CMD INSTALL --library=library "$package" >install.log 2>&1 || fail "$(cat install.log)"
libraries="$work/library${R_LIBS:+:$R_LIBS}"

# On one route. The frames of the guide's examples are noted in frames/ROUTE.
run_tests() {
    cp -R "$package" "tests-$1"
    cd "tests-$1/tests"
    R_LIBS="$libraries" LTXCHAIN_TEST_ROUTES="$1" LTXCHAIN_TEST_FRAMES="$work/frames" exec Rscript testthat.R
}

# The local tests run beside all the rest, which takes about as long. Each side has one thread.
export OMP_NUM_THREADS=1
run_tests local >local.log 2>&1 &
tester=$!
trap '[ -z "$tester" ] || kill "$tester" 2>/dev/null || true; rm -rf "$work"' EXIT

cp -R "$package" documented
Rscript -e 'roxygen2::roxygenise("documented")' >roxygen.log 2>&1 || fail "$(cat roxygen.log)"
diff -r -x DESCRIPTION "$package" documented || fail "the help is stale: run roxygen2::roxygenise('r-package')"
R_LIBS="$libraries" Rscript -e '
    lints <- lintr::lint_package(commandArgs(TRUE))
    print(lints)
    quit(status = length(lints) > 0)' "$package" || fail "lintr found the above"
# The guide and the examples take the tests' few steps too.
cp -R "$package/tests/testthat/quick" .
export PYTHONPATH="$work/quick${PYTHONPATH:+:$PYTHONPATH}"
R CMD build "$package" || fail "the package does not build: see above"
# The build has just run the guide, and the tests run it on both routes.
R CMD check --as-cran --no-manual --no-tests --no-vignettes ltxchain_*.tar.gz || fail "see above"
grep -qx 'Status: OK' ltxchain.Rcheck/00check.log || fail "the check has warnings or notes: see above"

(run_tests server) >server.log 2>&1 || fail "tests failed: $(cat server.log)"
wait "$tester" || fail "tests failed: $(cat local.log)"
tester=
for log in local.log server.log; do
    grep -m 1 'FAIL 0 | WARN 0 | SKIP 0 | PASS [1-9]' "$log" || fail "tests were skipped or warned: $(cat "$log")"
done
diff frames/local frames/server || fail "the guide's examples give other frames through a server"
echo "R checks passed."
