#' Render a film
#'
#' A track describes a whole film: its shots, soundtrack, keyframes, retakes and seed. Settings
#' beside it take the place of its own. Finished chunks are kept, so rendering it again resumes, or
#' redoes only what an edit has changed.
#'
#' @inheritSection txt2vid Times, pictures and sounds
#' @param track The path of a TOML, JSON or CSV script, a data frame of shots (see
#'   [ltxchain_tables]), or a list with `shots` and any of the settings from `size` to `scales`.
#' @param seed A whole number. The default is the track's own, a table's `film_seed`, or 0.
#' @param shots Only these shots, by number or by name, as in `3:4` or `"chorus"`. The default is
#'   all.
#' @param clips A folder that also gets a clip for each shot, the sound, and a timeline for an
#'   editor. The default is none.
#' @param prune `TRUE` afterwards drops the work that this film does not use.
#' @inheritParams txt2vid
#' @return An [ltxchain_video], or an [ltxchain_job] if `wait` is `FALSE`.
#' @seealso [plan_track()] for the price of an edit, [render_takes()], [pin_seeds()],
#'   [storyboard()], [render_tracks()]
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
render_track <- function(track, output = NULL, ..., size = NULL, fps = NULL, seed = NULL,
                         audio = NULL, mix = NULL, sample_rate = NULL, cast = NULL, style = NULL,
                         keyframes = NULL, retakes = NULL, handles = NULL, fade_in = NULL,
                         fade_out = NULL, subtitles = NULL, font = NULL, window = NULL,
                         overlap = NULL, stages = NULL, drift = NULL, steps = NULL, guidance = NULL,
                         negative_prompt = NULL, identity_guidance = NULL, scales = NULL,
                         keep_work = TRUE, work = NULL, draft = FALSE, upscale = 1, shots = NULL,
                         preview = NULL, on_preview = NULL, clips = NULL, tags = NULL,
                         prune = FALSE, progress = TRUE, wait = TRUE, pipeline = NULL, model = NULL,
                         text_encoder = NULL, upsampler = NULL, video_vae = NULL,
                         diffusion_vae = NULL, audio_vae = NULL, text_projection = NULL,
                         lora = NULL, distilled_lora = NULL, ic_lora = NULL, sheet_lora = NULL,
                         voice_lora = NULL, detail_lora = NULL, recipe = NULL, decoder = NULL,
                         device = NULL, precision = NULL, text_precision = NULL, attention = NULL,
                         vram = NULL, ram = NULL, residency = NULL, pin = NULL, compile = NULL) {
  temporary <- is_absent(output)
  if (temporary) output <- default_videos(1)
  run_render("render_track", c(named_arguments(), list(..., temporary = temporary)))
}

#' Render many videos
#'
#' Renders a data frame with a row for each video, or several tracks. All are checked before any is
#' rendered, and one that fails later does not stop the rest.
#'
#' The data frame's columns are arguments of [txt2vid()]: `prompt`, any that holds one value,
#' `output`, and the model's options, such as `lora`. A row gives the video that `txt2vid()` gives
#' with those arguments and its seed. Arguments beside it fill in what a row leaves out. Beside
#' scripts and lists, they take the place of each track's own. Any other column is carried along to
#' the results, and one message names those.
#'
#' A row that would give the same video as an earlier one, as in `data.frame(prompt, rep = 1:3)`,
#' gets another seed, unless it has its own. That follows from the argument `seed`, or else from R's
#' generator, so [set.seed()] applies.
#'
#' @inheritSection txt2vid Times, pictures and sounds
#' @param tracks A data frame with a row for each video, the paths of scripts, or a list of tracks
#'   as [render_track()] takes them.
#' @param outputs A folder, or a file for each. In a folder, a file is named by its prompt or script
#'   and by a digest of all that decides it. So another sweep there replaces no other video, and
#'   only new rows are rendered. The default is as for `output` in [txt2vid()].
#' @param seed A whole number. The default is each track's own, or 0.
#' @inheritParams txt2vid
#' @return An `ltxchain_videos`: a list with an [ltxchain_video] for each, or its error, with a
#'   warning, if it failed. Or an [ltxchain_job], if `wait` is `FALSE`.
#' @seealso [as.data.frame.ltxchain_videos()], [render_takes()], [ltxchain_tables]
#' @examplesIf has_ltxchain()
#' \donttest{
#' grid <- expand.grid(prompt = "a red ball on a black background", seed = 1:2)
#' results <- render_tracks(grid, frames = 9, size = "64x64", model = "demo")
#' as.data.frame(results)
#' }
#' @export
render_tracks <- function(tracks, outputs = NULL, ..., seconds = NULL, frames = NULL, size = NULL,
                          fps = NULL, seed = NULL, image = NULL, audio = NULL, mix = NULL,
                          sample_rate = NULL, video = NULL, reference = NULL,
                          reference_strength = NULL, cast = NULL, style = NULL, keyframes = NULL,
                          retakes = NULL, handles = NULL, fade_in = NULL, fade_out = NULL,
                          subtitles = NULL, font = NULL, window = NULL, overlap = NULL,
                          stages = NULL, drift = NULL, steps = NULL, guidance = NULL,
                          negative_prompt = NULL, identity_guidance = NULL, scales = NULL,
                          keep_work = TRUE, work = NULL, draft = FALSE, upscale = 1, tags = NULL,
                          progress = TRUE, wait = TRUE, pipeline = NULL, model = NULL,
                          text_encoder = NULL, upsampler = NULL, video_vae = NULL,
                          diffusion_vae = NULL, audio_vae = NULL, text_projection = NULL,
                          lora = NULL, distilled_lora = NULL, ic_lora = NULL, sheet_lora = NULL,
                          voice_lora = NULL, detail_lora = NULL, recipe = NULL, decoder = NULL,
                          device = NULL, precision = NULL, text_precision = NULL, attention = NULL,
                          vram = NULL, ram = NULL, residency = NULL, pin = NULL, compile = NULL) {
  arguments <- c(named_arguments(), list(...))
  if (!is.data.frame(tracks)) arguments["tracks"] <- list(unname(tracks))
  if (is.data.frame(tracks) && is_absent(seed)) arguments$drawn_seed <- drawn_seed()
  if (is_absent(outputs) && !has_cells(tracks, "output")) {
    arguments$spare <- default_videos(max(NROW(tracks), 1))
    arguments$temporary <- TRUE
  } else if (names_folder(outputs)) {
    make_folder(outputs, "outputs")
    names(arguments)[names(arguments) == "outputs"] <- "outputs_in"
  }
  run_render("render_tracks", arguments, where = "outputs", finish = function(value) {
    videos <- lapply(seq_len(nrow(value$tracks)), function(row) {
      sweep_result(value$videos, value$tracks[row, ], tracks)
    })
    if (!is.data.frame(tracks)) names(videos) <- names(tracks)
    new_videos(videos)
  })
}

names_folder <- function(outputs) {
  is_string(outputs) &&
    (grepl("[/\\\\]$", outputs) || dir.exists(outputs) || !nzchar(tools::file_ext(outputs)))
}

# `track` is what Python read of one row, or of one entry of the list.
sweep_result <- function(videos, track, tracks) {
  result <- videos[[track$video]]
  if (inherits(result, "error")) {
    warn(paste0("Track ", track$number, " failed: ", conditionMessage(result)))
    result[c("path", "seed")] <- list(track$path, track$seed)
    result$shots <- data.frame(prompt = track$prompts[[1]])
  }
  if (is.data.frame(tracks)) result$settings <- vctrs::vec_slice(tracks, track$number)
  result
}

# What every render shares. `where` is the argument that names its output.
run_render <- function(verb, arguments, seed = NULL, where = "output", finish = identity) {
  own <- sapply(c("pipeline", "progress", "wait", "on_preview"), function(name) arguments[[name]],
    simplify = FALSE
  )
  arguments <- arguments[!names(arguments) %in% names(own)]
  if (!isTRUE(own$wait) && !isFALSE(own$wait)) {
    abort("input", "wait must be TRUE or FALSE", argument = "wait")
  }
  if (is.function(own$on_preview) && is_absent(arguments[["preview"]])) {
    arguments$preview <- tempfile("ltxchain-previews-", tempdir(check = TRUE))
  }

  # Either of these may have been chosen here, and without them the render cannot be resumed.
  output <- arguments[["spare"]] %||% arguments[["outputs_in"]] %||% arguments[[where]]
  if (inherits(output, "ltxchain_video")) output <- output$path
  advice <- resuming_advice(where, output, seed)
  if (own$wait) {
    advise <- function(...) inform(advice)
    return(finish(withCallingHandlers(
      ask(verb, arguments, own$pipeline, own$progress, own$on_preview),
      interrupt = advise, ltxchain_worker_error = advise
    )))
  }
  call <- new_call(own$progress, own$on_preview)
  call$advice <- advice
  submit(call, verb, arguments, own$pipeline, wait = FALSE)
  new_job(call, finish, output, seed %||% arguments[["seed"]])
}

resuming_advice <- function(where, output, seed) {
  paste0(
    "To go on from the finished chunks, call it again",
    if (is.atomic(output) && length(output)) paste(" with", where, "=", deparse1(paste(output))),
    if (is.atomic(seed) && length(seed)) paste(" and seed =", format(seed[1], scientific = FALSE)),
    "."
  )
}
