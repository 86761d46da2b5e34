#' Install the Python half of ltxchain
#'
#' Builds a private virtual environment under `tools::R_user_dir("ltxchain")`, and checks that it
#' starts. With PyTorch, it takes several gigabytes. Run it again to change the version, and delete
#' the folder to uninstall. pip's own settings, such as `PIP_INDEX_URL`, apply.
#'
#' To use a Python that already has ltxchain with its extra `r`, set the environment variable
#' `LTXCHAIN_PYTHON` to that interpreter instead.
#'
#' @param source A checkout of the project, a wheel, or a git URL. ltxchain is not on PyPI.
#' @param python Python 3.11 or later, to build the environment from.
#' @return `install_ltxchain()` gives the path of the new interpreter, invisibly. `has_ltxchain()`
#'   says whether there is an interpreter to use, without starting it.
#' @examples
#' has_ltxchain()
#' \dontrun{
#' install_ltxchain("~/src/ltxchain")
#' }
#' @export
install_ltxchain <- function(source, python = "python3") {
  requirement <- pip_requirement(if (!missing(source)) source)
  found <- if (is_string(python)) locate(python) else ""
  is_recent <- c("-c", "import sys; sys.exit(sys.version_info < (3, 11))")
  if (!nzchar(found) || run_python(found, is_recent) != 0) {
    abort("input", "python must name Python 3.11 or later, by its path", argument = "python")
  }
  stop_worker()
  private <- private_python()
  install_step(found, "venv", dirname(dirname(private)))
  install_step(private, "pip", "install", requirement)
  # Otherwise pip would keep an ltxchain from another source that has the same version number.
  install_step(private, "pip", "install", "--quiet", "--force-reinstall", "--no-deps", requirement)
  withr::with_envvar(c(LTXCHAIN_PYTHON = private), start_worker())
  stop_worker()
  inform("ltxchain is installed in ", dirname(dirname(private)))
  if (nzchar(Sys.getenv("LTXCHAIN_PYTHON"))) {
    warn("LTXCHAIN_PYTHON is set, and comes first. Unset it to use the new environment.")
  }
  invisible(private)
}

#' @rdname install_ltxchain
#' @export
has_ltxchain <- function() {
  nzchar(locate(chosen_python()))
}

# Never a bare name, which pip would look up on PyPI, where anyone could have taken it.
pip_requirement <- function(source) {
  if (is_string(source)) {
    if (grepl("^(git[+])?(https?|ssh|file)://", source)) {
      is_git <- !startsWith(source, "git+") && !endsWith(source, ".whl")
      url <- paste0(if (is_git) "git+", source)
      # An older pip, such as 23.2, refuses a git URL that has no host.
      return(paste0("ltxchain[r] @ ", sub("^git[+]file:///", "git+file://localhost/", url)))
    }
    if (grepl("^git@[^:/]+:", source)) {
      return(paste0("ltxchain[r] @ git+ssh://", sub(":", "/", source, fixed = TRUE)))
    }
    sign <- if (endsWith(source, ".whl")) source else file.path(source, "pyproject.toml")
    if (file.exists(sign)) {
      return(paste0(normalizePath(source), "[r]"))
    }
  }
  abort(
    "input", "source must be a checkout (the folder with pyproject.toml), a .whl file or a git ",
    "URL. ltxchain is not on PyPI.",
    argument = "source"
  )
}

install_step <- function(python, module, ...) {
  status <- run_python(python, c("-P", "-m", module, ...))
  if (status != 0) {
    abort("setup", "Python's ", module, " failed with status ", status, ". Its output is above.")
  }
}

run_python <- function(python, arguments) {
  withr::local_preserve_seed()
  processx::run(
    python, arguments,
    env = python_variables(), echo = TRUE, stderr_to_stdout = TRUE, error_on_status = FALSE
  )$status
}

find_python <- function() {
  python <- locate(chosen_python())
  if (nzchar(python)) {
    return(python)
  }
  if (nzchar(Sys.getenv("LTXCHAIN_PYTHON"))) {
    abort("setup", "LTXCHAIN_PYTHON is ", chosen_python(), ", which is not a program. Correct it.")
  }
  abort(
    "setup", "The Python half of ltxchain is not installed. Run install_ltxchain() on a checkout, ",
    "a wheel or a git URL, or set LTXCHAIN_PYTHON to a Python that has it."
  )
}

chosen_python <- function() {
  named <- Sys.getenv("LTXCHAIN_PYTHON")
  if (nzchar(named)) named else private_python()
}

private_python <- function() {
  program <- if (.Platform$OS.type == "windows") "Scripts/python.exe" else "bin/python"
  file.path(tools::R_user_dir("ltxchain"), "venv", program)
}

# An absolute path, or "". A virtual environment's Python is a link, which must not be followed.
locate <- function(program) {
  found <- unname(Sys.which(path.expand(program)))
  if (nzchar(found)) file.path(normalizePath(dirname(found)), basename(found)) else ""
}

python_variables <- function(...) {
  # Debian's R adds the system's folders, whose libpython would replace that of any other Python.
  libraries <- strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":", fixed = TRUE)[[1]]
  libraries <- libraries[!grepl("^(/usr)?/lib(64)?(/[^/]+-linux-[^/]+)?/?$", libraries)]
  ours <- c(
    LD_LIBRARY_PATH = paste(libraries, collapse = ":"), R_HOME = R.home(), RPY2_CFFI_MODE = "ABI",
    # rpy2 runs Rscript as it starts, which should not run the user's own start-up files.
    R_PROFILE_USER = nullfile(), R_ENVIRON_USER = nullfile(), R_TESTS = "", ...
  )
  inherited <- unclass(Sys.getenv())
  c(inherited[!names(inherited) %in% names(ours)], ours)
}

is_string <- function(x) {
  is.character(x) && length(x) == 1 && !is.na(x)
}
