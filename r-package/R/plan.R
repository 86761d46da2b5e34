#' Forecast a render
#'
#' Works out chunks, memory and time from the model's headers, without loading a weight. `vram` and
#' `ram` are taken as given, so it can plan for another machine.
#'
#' @param track As in [render_track()]. Leave it out to plan one shot.
#' @param ... The settings of [txt2vid()], such as `seconds` and `size`, unless `track` is a script
#'   or a list. Without a `pipeline`, also `model` and the other options of [load_pipeline()].
#' @inheritParams txt2vid
#' @return A data frame of one row, so that [rbind()] compares plans. Its columns include `fits`,
#'   `problem`, `precision`, the peaks `vram_bytes` and `ram_bytes`, and `expected_seconds`, which
#'   is `NA` until [doctor()] has measured the device. `chunks` and `phases` each hold a data frame.
#' @examplesIf has_ltxchain()
#' \donttest{
#' plan <- plan_track(seconds = 20, model = "demo")
#' plan[c("fits", "precision", "ram_bytes")]
#' plan$chunks[[1]]
#' }
#' @export
plan_track <- function(track = NULL, ..., pipeline = NULL) {
  ask("plan_track", list(track = track, ...), pipeline)
}

#' Check and measure this machine
#'
#' @param device Such as `"cuda:1"` or `"cpu"`. The default is the GPU, if there is one.
#' @inheritParams txt2vid
#' @return A data frame with a row for each check: `name`, `value`, `unit`, `ok` and `detail`.
#' @examples
#' \dontrun{
#' doctor() # It saves its measurements in ltxchain's cache, for plan_track().
#' }
#' @export
doctor <- function(device = NULL, progress = TRUE) {
  ask("doctor", list(device = device), progress = progress)
}
