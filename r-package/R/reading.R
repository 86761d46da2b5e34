#' Read a video's frames and sound
#'
#' @param video,x An [ltxchain_video]. `read_frames()` and `read_audio()` also take the path of a
#'   video that ltxchain wrote, and `read_audio()` that of any sound file.
#' @param frames Their numbers, from 1, in any order. Each takes 24 bytes a pixel.
#' @param frame The number of one, from 1.
#' @param ... Ignored.
#' @return `read_frames()` gives an array of height x width x 3 x frames, from 0 to 1, and
#'   `as.raster()` a raster. `read_audio()` gives a [ts] of samples from -1 to 1, with the columns
#'   `left` and `right`. Its times are seconds, so its [frequency()] is the sample rate.
#'   [txt2vid()] takes a raster or one frame as `image`, frames as `reference`, and the `ts` as
#'   `audio`.
#' @seealso [contact_sheet()], [video_info()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", frames = 9, size = "64x64")
#' dim(read_frames(v, 1:3))
#' plot(as.raster(v, 9))
#' plot(window(read_audio(v), 0.1, 0.12))
#' }
#' @export
read_frames <- function(video, frames = seq_len(video$frames)) {
  if (missing(frames) && !inherits(video, "ltxchain_video")) {
    abort("input", "frames must be given when video is a path, as in 1:10", argument = "frames")
  }
  check_file(video)
  intensities(ask("read_frames", list(video = video, frames = frames)))
}

#' @rdname read_frames
#' @export
read_audio <- function(video) {
  check_file(video)
  seconds <- if (inherits(video, "ltxchain_video")) video$frames / video$fps
  sound <- ask("read_audio", list(video = video, seconds = seconds))
  samples <- readBin(sound$floats, double(), length(sound$floats) / 4, size = 4, endian = "little")
  channels <- matrix(samples, ncol = 2, dimnames = list(NULL, c("left", "right")))
  stats::ts(channels, start = 0, frequency = sound$rate)
}

#' @rdname read_frames
#' @importFrom grDevices as.raster
#' @export
as.raster.ltxchain_video <- function(x, frame = 1, ...) {
  if (!is.numeric(frame) || length(frame) != 1 || !frame %in% seq_len(x$frames)) {
    abort(
      "input", "frame must be one number in 1:", x$frames, "; for several, use read_frames()",
      argument = "frame"
    )
  }
  as.raster(read_frames(x, frame)[, , , 1])
}

intensities <- function(raw) {
  levels <- as.integer(raw) / 255
  dim(levels) <- dim(raw)
  levels
}

#' Say how a video was made
#'
#' Reads the tags that a render leaves in its file. Neither the model nor the media need be there.
#'
#' @param video An [ltxchain_video], or the path of a video that ltxchain wrote.
#' @return A list with the `version` of ltxchain; the `model`, its `loras`, `precision` and other
#'   `options`; whether the file is a `draft`; and the `shots` that it holds, or `NULL` for all.
#'   `track` is a list for [render_track()], and `script` is the same as TOML. They name media
#'   without their folders. Both are `NULL` if the script stayed on another machine.
#' @seealso [read_track()], [ltxchain_video]
#' @examplesIf has_ltxchain()
#' \donttest{
#' v <- txt2vid("a red ball on a black background", model = "demo", frames = 9, size = "64x64")
#' video_info(v$path)
#' }
#' @export
video_info <- function(video) {
  check_file(video)
  ask("video_info", list(video = video))
}

#' @export
print.ltxchain_info <- function(x, ...) {
  writeLines(x$summary)
  invisible(x)
}
