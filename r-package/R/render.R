#' Make a video with sound from text
#'
#' Renders one prompt, or a data frame of shots, at any length.
#'
#' @section Settings:
#' A time is a number of seconds, a [difftime], or text such as `"1:06.5"`. An image is a path, a
#' raster, or an array of height x width x channels, either raw or from 0 to 1. In a data frame,
#' such arrays go in a list column, and `NA` leaves a cell out.
#'
#' * `frames`: the length, in place of `seconds`.
#' * `fps`: such as `24` (the default), `29.97` or `"30000/1001"`.
#' * `image`: the first frame.
#' * `video`: footage to carry on from, as a path or an earlier result.
#' * `audio`: a sound file. It drives the picture, is the soundtrack, and sets the default length.
#' * `keyframes`: a data frame with the columns `at`, `image` and, if wanted, `strength`.
#' * `retakes`: a data frame of ranges to generate again, with `start`, `end` and, if wanted, `seed`
#'   and `prompt`.
#' * `window`, `overlap`: the frames in a chunk, and those carried from the one before. Both are
#'   8k+1.
#' * `stages`: 2 starts at half size, and 1 is at full size throughout.
#' * `drift`: from 0 to 1, how hard each chunk is pulled towards the look of its shot's first.
#' * `keep_work`: `TRUE` keeps finished chunks beside `output`, for a later call to reuse.
#'
#' @param prompt What is seen and heard. Or a data frame with a row for each shot, and the columns
#'   `prompt`, `seconds` or `frames` and, if wanted, `join` (`"continue"` or `"cut"`), `image` and
#'   `video`.
#' @param output An `.mp4` file, or a lossless `.mkv`. By default, a new file in [tempdir()].
#' @param ... The settings below, by name. Without a `pipeline`, also `model` and the other options
#'   of [load_pipeline()]; that model then stays loaded until a call names another.
#' @param seconds The length. The default is 5, or the soundtrack's.
#' @param size `"768x512"` or `c(768, 512)`, width first. The default is the model's.
#' @param seed A whole number. `NULL` draws one from R's generator, so [set.seed()] applies. A
#'   render resumes only with its own seed, which a call to the same `output` shows.
#' @param connector_embeds From [encode_prompt()], or a file of them, in place of `prompt`.
#' @param pipeline From [load_pipeline()].
#' @param progress Whether to show notices and progress bars.
#' @return An [ltxchain_video].
#' @examplesIf has_ltxchain()
#' \donttest{
#' txt2vid("a red ball on a black background", model = "demo", seconds = 1, size = "64x64")
#'
#' shots <- data.frame(
#'   prompt = c("a red ball on a black background", "a blue ball on a white background"),
#'   seconds = c(1, 0.5),
#'   join = c(NA, "cut")
#' )
#' txt2vid(shots, model = "demo", size = "64x64")$chunks
#' }
#' @export
txt2vid <- function(prompt = NULL, output = NULL, ..., seconds = NULL, size = NULL, seed = NULL,
                    connector_embeds = NULL, pipeline = NULL, progress = TRUE) {
  if (is_absent(seed)) seed <- sample.int(.Machine$integer.max, 1)
  if (is_absent(output)) output <- temporary_videos(1)
  arguments <- list(
    prompt = prompt, output = output, seconds = seconds, size = size, seed = seed,
    connector_embeds = connector_embeds, ...
  )
  resumable(ask("txt2vid", arguments, pipeline, progress), output, seed)
}

#' Render scripts
#'
#' A track describes a whole film: its shots, soundtrack, keyframes, retakes and seed. Finished
#' chunks are kept beside the output, so rendering it again resumes, or redoes only what an edit has
#' changed.
#'
#' @param track The path of a TOML or JSON script, a data frame of shots, or a list with `shots` and
#'   any of the settings of [txt2vid()] that apply to a whole track. Its default seed is 0.
#' @param tracks The paths of scripts, or a list of tracks. All are checked before any is rendered.
#' @param outputs A file for each track. By default, new files in [tempdir()].
#' @param ... `keep_work = FALSE` removes the finished chunks after a success. Beside a data frame,
#'   `render_track()` takes the track's settings, such as `size` and `seed`. Without a `pipeline`,
#'   also `model` and the other options of [load_pipeline()].
#' @inheritParams txt2vid
#' @return `render_track()` gives an [ltxchain_video], and `render_tracks()` a list of them. A track
#'   that fails there does not stop the rest: its error takes its place, with a warning.
#' @examplesIf has_ltxchain()
#' \donttest{
#' track <- list(
#'   size = "64x64",
#'   shots = data.frame(prompt = "a red ball on a black background", seconds = 1)
#' )
#' first <- render_track(track, model = "demo")
#'
#' track$retakes <- data.frame(start = 0.4, end = 0.8, seed = 11)
#' render_track(track, first$path, model = "demo")$chunks
#' }
#' @export
render_track <- function(track, output = NULL, ..., pipeline = NULL, progress = TRUE) {
  if (is_absent(output)) output <- temporary_videos(1)
  arguments <- list(track = track, output = output, ...)
  resumable(ask("render_track", arguments, pipeline, progress), output)
}

#' @rdname render_track
#' @export
render_tracks <- function(tracks, outputs = NULL, ..., pipeline = NULL, progress = TRUE) {
  if (is_absent(outputs)) outputs <- temporary_videos(max(length(tracks), 1))
  unlabelled <- if (is.data.frame(tracks)) tracks else unname(tracks)
  arguments <- list(tracks = unlabelled, outputs = outputs, ...)
  videos <- resumable(
    ask("render_tracks", arguments, pipeline, progress), outputs,
    argument = "outputs"
  )
  names(videos) <- names(tracks)
  for (n in which(vapply(videos, inherits, logical(1), "error"))) {
    warn(paste0("Track ", n, " failed: ", conditionMessage(videos[[n]])))
  }
  videos
}

is_absent <- function(x) {
  is.null(x) || (is.atomic(x) && length(x) == 1 && is.na(x))
}

temporary_videos <- function(count) {
  tempfile(rep("ltxchain-", count), tempdir(check = TRUE), ".mp4")
}

# If `render` is cut off, names its output and seed: either may have been chosen here.
resumable <- function(render, output, seed = NULL, argument = "output") {
  advise <- function(...) {
    inform(
      "To go on from the finished chunks, call it again with ", argument, " = ",
      deparse1(as.character(output)),
      if (!is.null(seed)) paste(" and seed =", format(seed, scientific = FALSE)), "."
    )
  }
  withCallingHandlers(render, interrupt = advise, ltxchain_worker_error = advise)
}
