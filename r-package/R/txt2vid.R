#' Make a video with sound from text
#'
#' Renders one prompt, or a data frame of shots, at any length. `NULL` and `NA` leave an argument at
#' its default.
#'
#' @section Times, pictures and sounds:
#' A **time** is a number of seconds, a [difftime], or text such as `"1:06.5"`.
#'
#' A **picture** is the path of a file, a ggplot, a magick image, a raster, a matrix of greys, or an
#' array of height x width x channels, either raw or from 0 to 1. A ggplot is drawn on white at the
#' video's size, with the layout that it has at 8 inches on its longer side. In a data frame,
#' pictures go in a list column.
#'
#' A **sound** is the path of a file, an earlier result, or samples from -1 to 1: a numeric vector,
#' a matrix with a column for each channel, or a [ts] whose frequency is its sample rate.
#'
#' **Footage** is the path of a file, an earlier result, a magick animation, or an array of height x
#' width x frames, or of height x width x channels x frames as [read_frames()] gives it. The frames
#' of an animation or an array are the film's, one for one.
#'
#' @param prompt What is seen and heard, or a data frame of shots: see [ltxchain_tables].
#' @param output An `.mp4`, `.mov` (ProRes), `.webm`, `.gif` or lossless `.mkv` file. By default, a
#'   new `.mp4` in [tempdir()]. In a knitted report it is under `fig.path`, and in a worker of
#'   future or targets it is in `tools::R_user_dir("ltxchain", "cache")`, until you delete it.
#' @param ... Must be empty, so that the other arguments are given by their full names.
#' @param seconds The length, as a time. The default is 5, or the soundtrack's.
#' @param frames The length in frames. By default, `seconds` sets it.
#' @param size `"768x512"` or `c(768, 512)`, width first. The default is the model's.
#' @param fps Such as `24` (the default), `29.97` or `"30000/1001"`.
#' @param seed A whole number. By default, one is drawn from R's generator, so [set.seed()] applies;
#'   beside shots that have seeds of their own, it is their `film_seed`, or else it is 0. A render
#'   resumes only with its own seed, which a call to the same `output` shows.
#' @param image A picture, for the first frame. The default is none.
#' @param audio A sound. It drives the picture, is the soundtrack, and sets the default length. By
#'   default, the model makes the sound.
#' @param mix A sound to deliver in place of all other. It does not change the picture. The default
#'   is none.
#' @param sample_rate The samples a second of any sound that is given as numbers. The default is the
#'   frequency of a `ts`; a vector or a matrix needs it.
#' @param video Footage to carry on from. The default is none.
#' @param reference Footage of depth, pose or edges that drives the picture, through `ic_lora`. The
#'   default is none.
#' @param reference_strength How closely that is followed: above 0, and at most 1 (the default).
#' @param cast A data frame of the people, places and things that prompts name with an `@`: see
#'   [ltxchain_tables]. The default is none.
#' @param style Words that end every prompt. The default is none.
#' @param keyframes A data frame of pictures to pass through: see [ltxchain_tables]. The default is
#'   none.
#' @param retakes A data frame of ranges to generate again: see [ltxchain_tables]. The default is
#'   none.
#' @param handles For a data frame of shots, the time that is generated beyond each cut, so that the
#'   cut can move later at no cost. The default is 0.
#' @param fade_in The time in which the film rises from black and silence. The default is none.
#' @param fade_out The time in which it sinks to them. The default is none.
#' @param subtitles An LRC, SRT or VTT file, which becomes a track of the output. The default is
#'   none.
#' @param font A font's file, for the titles among the shots. The default is DejaVu Sans.
#' @param window The frames that are generated together in one chunk, 8k+1. The default is 121.
#' @param overlap The frames that are carried to the next chunk, 8k+1. The default is 25.
#' @param stages 2 (the default) starts at half size, and 1 is at full size throughout.
#' @param drift From 0 (the default) to 1, how far each chunk is pulled to the look of its shot's
#'   first.
#' @param steps The steps of guided sampling, with a dev model. The default is the recipe's.
#' @param guidance How closely guided sampling follows the prompt, from 1 to 100. The
#'   default is the recipe's.
#' @param negative_prompt What guided sampling steers away from. The default is the recipe's.
#' @param identity_guidance How closely speech follows the `voice` of a member of the cast. 0 saves
#'   a pass. The default is the recipe's.
#' @param scales Guided sampling's other scales, as a named list or vector of `audio_guidance`,
#'   `stg`, `audio_stg`, `modality`, `audio_modality`, `rescale`, `audio_rescale` and `stg_blocks`.
#'   The defaults are the recipe's.
#' @param connector_embeds From [encode_prompt()], or a file of them. By default, `prompt` is
#'   encoded.
#' @param keep_work Whether to keep the finished chunks after a success, for a later call to reuse.
#' @param work The folder for those, which outputs, formats and drafts can share. One that you name
#'   is kept. The default is `output` with `.work` added.
#' @param draft `TRUE` stops after the first stage, at half size. The full render reuses all of it.
#' @param upscale 2 doubles the finished film's width and height, and reuses all its work.
#' @param preview A folder for each shot's draft, written as soon as it is rendered. The default is
#'   none, or a temporary one if there is an `on_preview`.
#' @param on_preview A function that is called with each of those: a list of its `path`, `shot`,
#'   `name`, `start` and `end`. The default is none.
#' @param tags Where [video_info()] finds the script. By default it stays on this machine, and the
#'   file holds only an identifier. `TRUE` puts it into the file, prompts and all, and `FALSE` keeps
#'   it nowhere.
#' @param progress `TRUE` shows notices and progress bars, and `FALSE` does not. A function is
#'   called as `progress(label, done, total)`, where a total of 0 marks a notice. If it has an
#'   argument `detail`, that says where in the film.
#' @param wait `FALSE` gives an [ltxchain_job] at once, and renders in the background.
#' @param pipeline From [load_pipeline()] or [connect_pipeline()], in place of `model` and the
#'   options after it. By default, the model that those describe is loaded, and stays loaded until
#'   a call names another.
#' @inheritParams load_pipeline
#' @return An [ltxchain_video], or an [ltxchain_job] if `wait` is `FALSE`.
#' @seealso [render_track()] for scripts, [render_tracks()] for many videos, [plan_track()] for a
#'   forecast, [ltxchain_reports], [ltxchain_conditions]
#' @examplesIf has_ltxchain()
#' \donttest{
#' txt2vid("a red ball on a black background", model = "demo", seconds = 1, size = "64x64")
#'
#' tone <- sin(2 * pi * 440 * seq(0, 0.5, by = 1 / 8000))
#' txt2vid(
#'   "a blue ball on a white background",
#'   audio = tone, sample_rate = 8000, model = "demo", size = "64x64"
#' )
#' }
#' @export
txt2vid <- function(prompt = NULL, output = NULL, ..., seconds = NULL, frames = NULL, size = NULL,
                    fps = NULL, seed = NULL, image = NULL, audio = NULL, mix = NULL,
                    sample_rate = NULL, video = NULL, reference = NULL, reference_strength = NULL,
                    cast = NULL, style = NULL, keyframes = NULL, retakes = NULL, handles = NULL,
                    fade_in = NULL, fade_out = NULL, subtitles = NULL, font = NULL, window = NULL,
                    overlap = NULL, stages = NULL, drift = NULL, steps = NULL, guidance = NULL,
                    negative_prompt = NULL, identity_guidance = NULL, scales = NULL,
                    connector_embeds = NULL, keep_work = FALSE, work = NULL, draft = FALSE,
                    upscale = 1, preview = NULL, on_preview = NULL, tags = NULL, progress = TRUE,
                    wait = TRUE, pipeline = NULL, model = NULL, text_encoder = NULL,
                    upsampler = NULL, video_vae = NULL, diffusion_vae = NULL, audio_vae = NULL,
                    text_projection = NULL, lora = NULL, distilled_lora = NULL, ic_lora = NULL,
                    sheet_lora = NULL, voice_lora = NULL, detail_lora = NULL, recipe = NULL,
                    decoder = NULL, device = NULL, precision = NULL, text_precision = NULL,
                    attention = NULL, vram = NULL, ram = NULL, residency = NULL, pin = NULL,
                    compile = NULL) {
  refuse_files(prompt)
  if (is_absent(seed) && !has_cells(prompt, "film_seed")) {
    seed <- if (has_cells(prompt, "seed")) 0L else drawn_seed()
  }
  temporary <- is_absent(output)
  if (temporary) output <- default_videos(1)
  run_render("txt2vid", c(named_arguments(), list(..., temporary = temporary)), seed = seed)
}

drawn_seed <- function() {
  sample.int(.Machine$integer.max, 1)
}

has_cells <- function(table, key) {
  columns <- if (is.data.frame(table)) as.list(table)[key_of(names(table)) == key]
  cells <- as.character(unlist(lapply(columns, as.character)))
  any(!is.na(cells) & nzchar(trimws(cells)))
}

# What to call for a file that was given as the prompt, by its ending.
file_remedies <- c(
  "toml|json" = "to render that script, call render_track(%s)",
  "csv" = "to render that table, call txt2vid(read.csv(%s))",
  "mp4|mov|mkv|webm" = "to carry on from it, call txt2vid(\"what happens\", video = %s)",
  "png|jpe?g|webp" = "to start from it, call txt2vid(\"what happens\", image = %s)",
  "wav|mp3|flac|m4a|ogg" = "to follow that sound, call txt2vid(\"what is seen\", audio = %s)"
)

# Otherwise the file's name would be rendered, as if it described a scene.
refuse_files <- function(prompt) {
  if (inherits(prompt, c("ltxchain_video", "ltxchain_videos"))) {
    abort(
      "input", "prompt is a video, and must be text; to carry on from that video, call ",
      "txt2vid(\"what happens\", video = v)",
      argument = "prompt"
    )
  }
  if (is.factor(prompt)) prompt <- as.character(prompt)
  for (ending in if (is_string(prompt)) names(file_remedies)) {
    is_name <- grepl(sprintf("[.](%s)$", ending), prompt, ignore.case = TRUE, useBytes = TRUE)
    if (is_name && (!grepl(" ", prompt, useBytes = TRUE) || file.exists(prompt))) {
      remedy <- sprintf(file_remedies[[ending]], encodeString(prompt, quote = "\""))
      abort("input", "prompt is the name of a file, and not a scene; ", remedy, argument = "prompt")
    }
  }
}
