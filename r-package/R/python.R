# Which Python the worker runs in, and with what environment.

#' @rdname install_ltxchain
#' @export
has_ltxchain <- function() {
  python <- locate(chosen_python())
  code <- paste(
    "from importlib import metadata, util",
    "assert util.find_spec('ltxchain.rbridge') and util.find_spec('rpy2')",
    "print(metadata.version('ltxchain'))",
    sep = "; "
  )
  nzchar(python) && identical(python_says(python, c("-P", "-c", code)), own_version())
}

# Its lines of output, or NULL if it fails in any way.
python_says <- function(python, arguments) {
  withr::local_preserve_seed()
  tryCatch(
    {
      output <- processx::run(python, arguments, env = python_variables(), timeout = 60)$stdout
      strsplit(output, "\r?\n")[[1]]
    },
    error = function(error) NULL
  )
}

either_route <- paste(
  "Run install_ltxchain() on a checkout, a wheel or a git URL, or set LTXCHAIN_PYTHON to a Python",
  "that has it. With no NVIDIA card here, use another machine's in place of that: see",
  "?connect_pipeline."
)

find_python <- function(remedy = either_route) {
  python <- locate(chosen_python())
  if (nzchar(python)) {
    return(python)
  }
  if (nzchar(Sys.getenv("LTXCHAIN_PYTHON"))) {
    abort("setup", "LTXCHAIN_PYTHON is ", chosen_python(), ", which is not a program. Correct it.")
  }
  abort("setup", "The Python half of ltxchain is not installed. ", remedy)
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
  ours <- changed_variables(...)
  inherited <- unclass(Sys.getenv())
  c(inherited[!names(inherited) %in% names(ours)], ours)
}

changed_variables <- function(...) {
  # Debian's R adds the system's folders, whose libpython would replace that of any other Python.
  libraries <- strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":", fixed = TRUE)[[1]]
  libraries <- libraries[!grepl("^(/usr)?/lib(64)?(/[^/]+-linux-[^/]+)?/?$", libraries)]
  c(
    LD_LIBRARY_PATH = paste(libraries, collapse = ":"), R_HOME = R.home(), RPY2_CFFI_MODE = "ABI",
    # rpy2 runs Rscript as it starts, which should not run the user's own start-up files.
    R_PROFILE_USER = nullfile(), R_ENVIRON_USER = nullfile(), R_TESTS = "", ...
  )
}
