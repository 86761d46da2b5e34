#' Edit a film in the studio
#'
#' The studio is a page in your browser on which you write a script, render it, compare takes and
#' trim shots. It runs in the background until it is closed, or until R ends. It saves to the script
#' itself, so [read_track()] and [render_track()] see its edits. [write_track()] makes a script of a
#' data frame.
#'
#' It works on this machine's files, so it needs the Python half even when a server renders for it.
#' Without that, run `ltxchain studio` on the server's machine, and reach it through an SSH tunnel.
#'
#' @param script The path of a `.toml` script, which need not exist yet. If it is open already, only
#'   its page is opened again.
#' @param ... The options of [load_pipeline()], such as `model`. `close()` ignores it.
#' @param work The film's work folder. The default is the studio's own choice.
#' @param pipeline From [connect_pipeline()], to render on that server, or from [load_pipeline()],
#'   for its options. By default, the server is `options(ltxchain.server)` or `LTXCHAIN_SERVER`.
#'   With none, the studio loads a model of its own, so free R's first with [stop_worker()].
#' @param browser As for [utils::browseURL()]. The address holds a secret, so it goes only there.
#' @param con A studio.
#' @return An `ltxchain_studio`, invisibly, which `close()` ends.
#' @seealso [write_track()], [connect_pipeline()], [install_ltxchain()]
#' @examples
#' \dontrun{
#' studio <- open_studio("film.toml", model = "demo")
#' close(studio)
#' }
#' @export
open_studio <- function(script = "film.toml", ..., work = NULL, pipeline = NULL,
                        browser = getOption("browser")) {
  script <- new_script(script, "script")
  server <- server_for("open_studio", pipeline)
  if (is.null(the$studios[[script]]) || !the$studios[[script]]$process$is_alive()) {
    flags <- studio_flags(c(pipeline$options, list(..., work = work, server = server)))
    the$studios[[script]] <- start_studio(script, flags, pipeline$folder)
  }
  url <- the$studios[[script]]$url
  utils::browseURL(url, browser)
  invisible(structure(list(script = script, url = sub("#.*", "", url)), class = "ltxchain_studio"))
}

studio_flags <- function(options) {
  unknown <- setdiff(names(options), c(names(formals(load_pipeline)), "work", "server"))
  for (name in unknown) {
    abort("input", "`", name, "` is not an option of load_pipeline()", argument = name)
  }
  options <- options[!vapply(options, is_absent, NA)]
  unlist(Map(options, chartr("_", "-", names(options)), f = function(value, flag) {
    if (is.logical(value)) {
      return(paste0(if (value) "--" else "--no-", flag))
    }
    text <- if (is.numeric(value)) format(value, scientific = FALSE, trim = TRUE) else value
    if (is.numeric(value) && has_names(value)) text <- paste0(names(value), ":", text)
    paste0("--", flag, "=", path.expand(text))
  }), use.names = FALSE)
}

start_studio <- function(script, flags, folder) {
  python <- find_python(paste(
    "The studio needs it, even with a server, since it edits this machine's files. Run",
    "install_ltxchain(), or run `ltxchain studio` on the server's machine."
  ))
  log <- tempfile("ltxchain-studio-", tempdir(check = TRUE))
  process <- withr::with_preserve_seed(processx::process$new(
    python, c("-P", "-m", "ltxchain", "studio", script, "--no-browser", "--port=0", flags),
    stdout = log, stderr = "2>&1", wd = folder, env = python_variables(PYTHONUNBUFFERED = "1")
  ))
  on.exit(process$kill())
  repeat {
    is_alive <- process$is_alive()
    lines <- readLines(log, warn = FALSE)
    url <- regmatches(lines, regexpr("(?<=^The studio is at )http\\S+", lines, perl = TRUE))
    if (length(url)) break
    if (!is_alive) {
      abort(NULL, paste(c("The studio could not start:", utils::tail(lines, 8)), collapse = "\n  "))
    }
    Sys.sleep(0.1)
  }
  on.exit()
  list(url = url[1], process = process)
}

#' @rdname open_studio
#' @export
close.ltxchain_studio <- function(con, ...) {
  process <- the$studios[[con$script]]$process
  if (!is.null(process)) {
    process$interrupt()
    process$wait(10000)
    process$kill()
    the$studios[[con$script]] <- NULL
  }
  invisible()
}

#' @export
print.ltxchain_studio <- function(x, ...) {
  cat("<ltxchain studio> ", encodeString(shown_path(x$script)), " at ", x$url, "\n", sep = "")
  invisible(x)
}
