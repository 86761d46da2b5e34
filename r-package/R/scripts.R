#' Write a script that follows a song
#'
#' Writes a commented script whose cuts follow a song's beats, a speaker's pauses or the lyrics.
#' Edit its prompts, in the file or through [read_track()], and render it. Music whose tempo varies
#' needs `install_ltxchain(source, extras = "storyboard")`.
#'
#' @param audio The path of the soundtrack. Without one, the script is a starter for the demo model.
#' @param output The new `.toml` file. An existing file is never replaced.
#' @param lyrics An LRC, SRT or VTT file. Each line then starts a shot, and its words go into the
#'   prompt. The default is none.
#' @param prompt What every shot shows, until you edit it. The default is a placeholder.
#' @param fps The film's frame rate. The default is 24.
#' @param cuts `"beats"` for music, `"pauses"` for speech, or `"auto"` to tell which by listening.
#' @param bpm The song's tempo, if you know it. By default, it is found.
#' @param first_bar The time of the song's first bar line. By default, it is found.
#' @param bars How many bars each shot lasts. The default follows the song's sections, and wastes
#'   few chunks.
#' @param beats_per_bar From 2 to 12. By default, it hears whether there are 3 or 4.
#' @param lyrics_offset The time in the lyrics at which the sound starts, such as `"1:00:00"`. The
#'   default is 0.
#' @return The script's path.
#' @seealso [read_track()], [render_track()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' script <- storyboard(output = tempfile(fileext = ".toml"))
#' read_track(script)$shots
#' }
#' @export
storyboard <- function(audio = NULL, output = "film.toml", lyrics = NULL, prompt = NULL, fps = NULL,
                       cuts = "auto", bpm = NULL, first_bar = NULL, bars = NULL,
                       beats_per_bar = NULL, lyrics_offset = NULL) {
  output <- new_script(output, "output")
  if (file.exists(output)) {
    problem <- " exists, and a script is never overwritten; choose another name"
    abort("input", "output ", quoted(output), problem, argument = "output")
  }
  ask("storyboard", named_arguments())
}

#' Read and write scripts
#'
#' A script is a track as a TOML or JSON file, which Python and the command line render too.
#'
#' @param script The path of the file. `write_track()` replaces one that exists, without its
#'   comments, and copies beside it any pictures and sounds that were given as R's objects.
#' @param ... The settings of [render_track()], from `size` to `scales`, in place of the track's.
#'   A script can also hold `model` and its LoRAs.
#' @inheritParams render_track
#' @return `read_track()` gives a list for [render_track()], in which `shots`, `cast`, `keyframes`
#'   and `retakes` are data frames. Every shot has its seed, so it keeps its take if its row moves.
#'   `write_track()` gives the script's path, invisibly.
#' @seealso [storyboard()], [ltxchain_tables], [video_info()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' shots <- data.frame(prompt = c("a red ball", "a blue ball"), seconds = 2)
#' script <- write_track(shots, tempfile(fileext = ".toml"), size = "64x64")
#' read_track(script)$shots
#' }
#' @export
read_track <- function(script) {
  ask("read_track", list(script = script))
}

#' @rdname read_track
#' @export
write_track <- function(track, script, ...) {
  invisible(ask("write_track", list(track = track, script = new_script(script, "script"), ...)))
}

# In its folder's real place, from which the paths in the script will count.
new_script <- function(path, argument) {
  if (!is_string(path)) abort("input", argument, " must be the path of a file", argument = argument)
  check_destination(path, argument)
  paste0(normalizePath(dirname(path), "/"), "/", basename(path))
}
