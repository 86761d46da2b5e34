#' Forecast a render, or price an edit
#'
#' Works out chunks, memory and time from the model's headers, without loading a weight. `vram` and
#' `ram` are taken as given, so it can plan for another machine. With `output` or `work`, it counts
#' only what is not rendered yet, and says for each shot why.
#'
#' @inheritSection txt2vid Times, pictures and sounds
#' @param track As in [render_track()]. Leave it out to plan one shot.
#' @param prompt The prompt of that one shot. By default, any prompt.
#' @param output The film's file, whose work folder is looked at. The default is none.
#' @param work The film's work folder, if it was given one. The default is `output`'s.
#' @inheritParams render_track
#' @inheritParams txt2vid
#' @return A data frame of one row, which prints as a summary; [rbind()] compares plans. Its columns
#'   include `fits`, `problem`, `precision`, the peaks `vram_bytes` and `ram_bytes`,
#'   `download_bytes`, and `expected_seconds`, which is `NA` until [doctor()] has measured the
#'   device. `shots`, `chunks` and `phases` each hold a data frame, and `notices` holds advice.
#' @seealso [doctor()], [render_track()], [pin_seeds()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' plan <- plan_track(seconds = 20, model = "demo")
#' plan
#' plan$chunks[[1]]
#' }
#' @export
plan_track <- function(track = NULL, ..., output = NULL, work = NULL, draft = FALSE, upscale = 1,
                       shots = NULL, prompt = NULL, seconds = NULL, frames = NULL, size = NULL,
                       fps = NULL, seed = NULL, image = NULL, audio = NULL, mix = NULL,
                       sample_rate = NULL, video = NULL, reference = NULL,
                       reference_strength = NULL, cast = NULL, style = NULL, keyframes = NULL,
                       retakes = NULL, handles = NULL, fade_in = NULL, fade_out = NULL,
                       subtitles = NULL, font = NULL, window = NULL, overlap = NULL, stages = NULL,
                       drift = NULL, steps = NULL, guidance = NULL, negative_prompt = NULL,
                       identity_guidance = NULL, scales = NULL, pipeline = NULL, model = NULL,
                       text_encoder = NULL, upsampler = NULL, video_vae = NULL,
                       diffusion_vae = NULL, audio_vae = NULL, text_projection = NULL, lora = NULL,
                       distilled_lora = NULL, ic_lora = NULL, sheet_lora = NULL, voice_lora = NULL,
                       detail_lora = NULL, recipe = NULL, decoder = NULL, device = NULL,
                       precision = NULL, text_precision = NULL, attention = NULL, vram = NULL,
                       ram = NULL, residency = NULL, pin = NULL, compile = NULL) {
  arguments <- c(named_arguments(except = "pipeline"), list(...))
  plan <- ask("plan_track", arguments, pipeline)
  structure(plan, class = c("ltxchain_plan", class(plan)), columns = names(plan))
}

#' @export
print.ltxchain_plan <- function(x, ...) {
  columns <- attr(x, "columns")
  is_whole <- length(columns) && all(columns %in% names(x))
  if (is_whole && nrow(x) == 1) {
    writeLines(plan_summary(x))
  } else {
    table <- as.data.frame(x)
    print(if (is_whole) table[!vapply(table, is.list, logical(1))] else table, ...)
  }
  invisible(x)
}

plan_summary <- function(plan) {
  shots <- plan$shots[[1]]
  shots <- shots[shots$new + shots$reused > 0, ]
  is_edit <- any(shots$why != "not rendered yet")
  disk <- c("to download" = plan$download_bytes, "for converted weights" = plan$cache_bytes)
  disk <- disk[disk > 0]
  totals <- c(
    Chunks = sprintf("%d new and %d reused", sum(shots$new), sum(shots$reused)),
    Device = of_budget(plan$vram_bytes, plan$vram_budget_bytes),
    RAM = of_budget(plan$ram_bytes, plan$ram_budget_bytes),
    Disk = if (length(disk)) paste(sprintf("%.3g GB %s", disk / 1e9, names(disk)), collapse = ", "),
    Time = if (is.na(plan$expected_seconds)) {
      "unknown until doctor() has measured the device"
    } else {
      sprintf("at least %s, and loading", duration(plan$expected_seconds))
    }
  )
  c(
    sprintf(
      "<ltxchain plan> %d frames (%.4g s) at %dx%d, %s, in %s",
      plan$frames, plan$frames / plan$fps, plan$width, plan$height, plan$recipe, plan$precision
    ),
    sprintf("  %-7s %s", names(totals), totals),
    if (is_edit) {
      shots$name[is.na(shots$name)] <- ""
      table <- shots[c("shot", if (any(nzchar(shots$name))) "name", "seed", "new", "reused", "why")]
      paste0(" ", utils::capture.output(print(table, row.names = FALSE, right = FALSE)))
    },
    shown_text(c(plan$notices[[1]], plan$savings[[1]])),
    if (plan$fits) "It fits." else paste("It does not fit:", shown_text(plan$problem))
  )
}

of_budget <- function(bytes, budget) {
  shown <- function(bytes) format(structure(bytes, class = "object_size"), "auto", standard = "IEC")
  if (is.na(budget)) shown(bytes) else paste(shown(bytes), "of", shown(budget))
}

duration <- function(seconds) {
  format(round(difftime(.POSIXct(seconds), .POSIXct(0)), 1))
}
