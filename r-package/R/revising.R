#' Try other takes of a shot
#'
#' Renders one shot with seeds that the film has not used, and a sheet that compares them. Give the
#' shot the `seed` of the best. With the film's `work` folder, that then costs none of its chunks.
#'
#' @param output A folder for the takes and their sheet. Asking again gives new takes.
#' @param shot The shot, by its name or its number from 1.
#' @param ... The settings and model options of [render_track()], such as `size`, `seed` and
#'   `model`, as the film has them.
#' @param n How many.
#' @param work The film's work folder. By default, the takes have one of their own, in `output`.
#' @inheritParams render_track
#' @return An [ltxchain_videos], named by the shot's seeds, with the path of the sheet as its
#'   attribute `sheet`. Or an [ltxchain_job], if `wait` is `FALSE`.
#' @seealso [pin_seeds()], [plan_track()], [render_track()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' shots <- data.frame(prompt = "a red ball on a black background", frames = 9)
#' render_takes(shots, tempfile(), shot = 1, n = 2, size = "64x64", model = "demo")
#' }
#' @export
render_takes <- function(track, output, shot, ..., n = 3, work = NULL, draft = FALSE, tags = NULL,
                         progress = TRUE, wait = TRUE, pipeline = NULL) {
  run_render("render_takes", c(named_arguments(), list(...)), finish = function(value) {
    videos <- Map(`[[<-`, value$videos, "settings", lapply(value$seeds, function(seed) {
      data.frame(shot_seed = seed)
    }))
    names(videos) <- value$seeds
    structure(new_videos(videos), sheet = value$sheet)
  })
}

#' Keep each shot's take when shots move
#'
#' A shot's seed is by default its position, so a shot that moves gets another take. This gives
#' every shot that has no seed the one that it had in the last finished film. You can call it after
#' the edit.
#'
#' @param track The path of a script, which is rewritten, or a data frame of shots.
#' @param output,work The film's file, or its work folder. With neither, the seeds are the shots'
#'   positions.
#' @return A data frame of shots comes back with its `seed` column filled in. For a script, a data
#'   frame of each `shot` and the `seed` that was written, invisibly.
#' @seealso [render_takes()], [plan_track()], [ltxchain_tables]
#' @examplesIf has_ltxchain()
#' \donttest{
#' pin_seeds(data.frame(prompt = c("a red ball", "a blue ball"), seconds = 2))
#' }
#' @export
pin_seeds <- function(track, output = NULL, work = NULL) {
  if (!is.data.frame(track) && !is_string(track)) {
    abort("input", "track must be a script's path, or a data frame of shots", argument = "track")
  }
  # Seeds do not depend on pictures, so a plot may be drawn at any size.
  shots <- with_pictures(track, "track", c(64, 64), NULL)
  seeds <- ask("pin_seeds", list(track = shots, output = output, work = work))
  if (!is.data.frame(track)) {
    return(invisible(seeds))
  }
  name <- c(names(track)[is_seed_column(names(track))], "seed")[1]
  column <- track[[name]] %||% rep(NA_integer_, nrow(track))
  if (is.factor(column)) column <- as.character(column)
  column[seeds[["row"]]] <- seeds$seed
  track[[name]] <- column
  track
}
