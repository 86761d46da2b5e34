#' Install the Python half of ltxchain
#'
#' The real model renders only on an NVIDIA card, under Linux or Windows. On a Mac, or on a laptop
#' with no such card, the Python half can run only the miniature `"demo"` and [open_studio()]. Such
#' a machine can use another's card with no Python at all: see [connect_pipeline()].
#'
#' `install_ltxchain()` builds a private virtual environment under `tools::R_user_dir("ltxchain")`,
#' checks that it starts, and names the device that it sees. With PyTorch, it takes several
#' gigabytes, so where it finds no NVIDIA driver it says so first, and in an interactive session
#' asks. Run it again to change the version, and delete the folder to uninstall. pip's own settings,
#' such as `PIP_INDEX_URL`, apply.
#'
#' To use a Python that already has ltxchain with its extra `r`, set the environment variable
#' `LTXCHAIN_PYTHON` to that interpreter instead.
#'
#' @param source A checkout of the project, a wheel, or a git URL. ltxchain is not on PyPI.
#' @param python Python 3.11 or later, to build the environment from. The default is the first that
#'   is found under Python's usual names on this system.
#' @param torch_index The index to take PyTorch from, such as
#'   `"https://download.pytorch.org/whl/cu126"`. The default is pip's own, whose PyTorch for Windows
#'   cannot use a GPU.
#' @param extras `"storyboard"` adds what [storyboard()] needs for music whose tempo varies. The
#'   default is none.
#' @return `install_ltxchain()` gives the path of the new interpreter, invisibly. `has_ltxchain()`
#'   says whether the Python half is there, in this package's version. It starts no worker.
#' @seealso [doctor()], [txt2vid()], [ltxchain_conditions]
#' @examples
#' has_ltxchain()
#' \dontrun{
#' install_ltxchain("~/src/ltxchain")
#' }
#' @export
install_ltxchain <- function(source, python = NULL, torch_index = NULL, extras = NULL) {
  if (!all(extras %in% "storyboard")) {
    abort("input", "extras must be \"storyboard\", or NULL", argument = "extras")
  }
  requirement <- pip_requirement(if (!missing(source)) source, extras)
  is_url <- is_string(torch_index) && grepl("^(https?|file)://", torch_index)
  if (!is.null(torch_index) && !is_url) {
    abort(
      "input", "torch_index must be a URL, such as \"https://download.pytorch.org/whl/cu126\"",
      argument = "torch_index"
    )
  }
  if (!has_nvidia_driver() && !goes_on_without_card()) {
    return(invisible())
  }
  found <- base_python(python)
  inform("Found Python ", found$version, " at ", found$path)
  stop_worker()
  private <- private_python()
  install_step(found$path, "venv", dirname(dirname(private)))
  if (is_url) {
    torch <- c("torch", "--index-url", torch_index)
    install_step(private, "pip", "install", "--force-reinstall", torch)
  }
  install_step(private, "pip", "install", requirement)
  # Otherwise pip would keep an ltxchain from another source that has the same version number.
  install_step(private, "pip", "install", "--quiet", "--force-reinstall", "--no-deps", requirement)
  device <- withr::with_envvar(c(LTXCHAIN_PYTHON = private), ask("describe_device", server = NULL))
  stop_worker()
  if (nzchar(Sys.getenv("LTXCHAIN_PYTHON"))) {
    warn("LTXCHAIN_PYTHON is set, and comes first. Unset it to use the new environment.")
  }
  inform("ltxchain is installed in ", dirname(dirname(private)))
  inform("It sees this device: ", device$name, ".")
  if (!is.null(device$problem)) inform(device$problem, " Or use a server: see ?connect_pipeline.")
  invisible(private)
}

# WSL keeps the driver's program off some shells' paths.
has_nvidia_driver <- function() {
  nzchar(Sys.which("nvidia-smi")) || file.exists("/usr/lib/wsl/lib/nvidia-smi")
}

goes_on_without_card <- function() {
  inform(
    "This machine has no NVIDIA driver, so it can render only the miniature model \"demo\". The ",
    "real model needs an NVIDIA card, under Linux or Windows. To use another machine's, run ",
    "`ltxchain serve` there and connect_pipeline() here, which needs no Python."
  )
  !interactive() || isTRUE(utils::askYesNo("Install the Python half anyway?", default = FALSE))
}

# The path and version of the first that is recent enough.
base_python <- function(python) {
  names <- if (is.null(python)) python_names() else if (is_string(python)) python
  code <- "import sys; print('%d.%d.%d' % sys.version_info[:3]); print(sys.executable)"
  too_old <- character()
  for (program in setdiff(vapply(names, locate, ""), "")) {
    answer <- python_says(program, c("-c", code))
    version <- numeric_version(c(answer, "")[1], strict = FALSE)
    if (length(answer) == 2 && !is.na(version)) {
      if (version >= "3.11") {
        return(list(version = answer[1], path = answer[2]))
      }
      too_old <- c(too_old, paste("Python", answer[1], "at", program))
    }
  }
  seen <- if (length(too_old)) {
    paste0("There is only ", paste(too_old, collapse = ", and "), ".")
  } else if (length(names)) {
    paste0("No Python answers to ", paste(names, collapse = ", "), ".")
  }
  abort(
    "input", "python must name Python 3.11 or later: install one, or give its path. ", seen,
    argument = "python"
  )
}

python_names <- function(system = Sys.info()[["sysname"]]) {
  plain <- c("python3", "python", paste0("python3.", 14:11))
  switch(system,
    # There `python3` is often a stub that opens the Microsoft Store, and `py` is the launcher.
    Windows = c("py", "python", "python3"),
    # An R that was started from the Dock does not have the shell's PATH.
    Darwin = c(plain, t(outer(
      c("/opt/homebrew", "/usr/local", "/Library/Frameworks/Python.framework/Versions/Current"),
      plain, file.path, fsep = "/bin/"
    ))),
    plain
  )
}

# Never a bare name, which pip would look up on PyPI, where anyone could have taken it.
pip_requirement <- function(source, extras = NULL) {
  extras <- paste0("[", paste(unique(c("r", extras)), collapse = ","), "]")
  if (is_string(source)) {
    if (grepl("^(git[+])?(https?|ssh|file)://", source)) {
      is_git <- !startsWith(source, "git+") && !endsWith(source, ".whl")
      url <- paste0(if (is_git) "git+", source)
      # An older pip, such as 23.2, refuses a git URL that has no host.
      url <- sub("^git[+]file:///", "git+file://localhost/", url)
      return(paste0("ltxchain", extras, " @ ", url))
    }
    if (grepl("^git@[^:/]+:", source)) {
      return(paste0("ltxchain", extras, " @ git+ssh://", sub(":", "/", source, fixed = TRUE)))
    }
    sign <- if (endsWith(source, ".whl")) source else file.path(source, "pyproject.toml")
    if (file.exists(sign)) {
      return(paste0(normalizePath(source), extras))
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
