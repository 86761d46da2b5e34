#' Try other takes of shots
#'
#' Renders shots with seeds that the film has not used, and a sheet that compares each one's. Give a
#' shot the `seed` of its best. With the film's `work` folder, that then costs none of its chunks.
#'
#' @param output A folder for the takes and their sheet. Asking again gives new takes.
#' @param shot Shots by their names or their numbers from 1, as in `c(2, 5:7)`, or `"all"`.
#' @param ... The settings and model options of [render_track()], such as `size`, `seed` and
#'   `model`, as the film has them.
#' @param n How many of each shot.
#' @param format `"mp4"`, `"mov"`, `"webm"`, `"gif"` or `"mkv"`.
#' @param work The film's work folder. By default, the takes have one of their own, in `output`.
#' @inheritParams render_track
#' @return An [ltxchain_videos], named by the shots' seeds. Its attribute `sheets` has the paths of
#'   the sheets, named by the shots' numbers, and `sheet` the first of them. Or an [ltxchain_job],
#'   if `wait` is `FALSE`.
#' @seealso [pin_seeds()], [plan_track()], [render_track()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' shots <- data.frame(prompt = "a red ball on a black background", frames = 9)
#' render_takes(shots, tempfile(), shot = 1, n = 2, size = "64x64", model = "demo")
#' }
#' @export
render_takes <- function(track, output, shot, ..., n = 3, work = NULL, draft = FALSE, tags = NULL,
                         format = "mp4", progress = TRUE, wait = TRUE, pipeline = NULL) {
  run_render("render_takes", c(named_arguments(), list(...)), finish = function(value) {
    videos <- lapply(value$videos, function(video) {
      video$settings <- data.frame(shot = video$shots$shot[1], shot_seed = video$shot_seed)
      video
    })
    names(videos) <- lapply(videos, `[[`, "shot_seed")
    sheets <- stats::setNames(value$sheets$path, value$sheets$shot)
    structure(new_videos(videos), sheet = sheets[[1]], sheets = sheets)
  })
}

#' Keep each shot's take through an edit
#'
#' A shot's seed is by default its position, and its take is as long as the shot. So a shot that is
#' moved or trimmed is rendered again. This gives every shot the `seed` and the `extent` that it had
#' in the last finished film. You can call it after the edit.
#'
#' @param track The path of a script, which is rewritten, or a data frame of shots.
#' @param output,work The film's file, or its work folder. With neither, the takes are those that
#'   the track now gives.
#' @param ... The settings of [render_track()] that decide the shots' lengths, as the film has them:
#'   `fps`, `audio` and `handles`.
#' @param pipeline From [connect_pipeline()], if the film's work is on a server that is not the one
#'   in use.
#' @return A data frame of shots comes back with the columns `seed` and `extent` filled in, and with
#'   the seed of the whole film as `film_seed`. So that table alone is the film, even one whose seed
#'   [txt2vid()] drew. For a script, a data frame of each `shot` and what was written, invisibly.
#' @seealso [render_takes()], [plan_track()], [ltxchain_tables]
#' @examplesIf has_ltxchain()
#' \donttest{
#' pin_seeds(data.frame(prompt = c("a red ball", "a blue ball"), seconds = 2))
#' }
#' @export
pin_seeds <- function(track, output = NULL, work = NULL, ..., pipeline = NULL) {
  if (!is.data.frame(track) && !is_string(track)) {
    abort("input", "track must be a script's path, or a data frame of shots", argument = "track")
  }
  found <- ask("pin_seeds", list(track = track, output = output, work = work, ...), pipeline)
  pins <- found$pins
  if (!is.data.frame(track)) {
    return(invisible(pins))
  }
  for (key in c("seed", "extent")) {
    is_new <- !is.na(pins[[key]])
    track <- with_cells(track, key, pins[["row"]][is_new], pins[[key]][is_new])
  }
  with_cells(track, "film_seed", seq_len(nrow(track) * length(found$film_seed)), found$film_seed)
}

# In the column that the table has for this key, however it is spelt, or else in a new one.
with_cells <- function(table, key, rows, values) {
  if (length(rows)) {
    name <- c(names(table)[key_of(names(table)) == key], key)[1]
    column <- table[[name]] %||% rep(NA, nrow(table))
    if (is.factor(column)) column <- as.character(column)
    if (is.double(values) && all(values == trunc(values) & values < 2^31)) {
      values <- as.integer(values)
    }
    column[rows] <- values
    table[[name]] <- column
  }
  table
}

#' See a shot's cast as the model will
#'
#' A shot whose prompt names members that have `images` is given a sheet of those. No weight is
#' loaded.
#'
#' @param shot The shot, by its name or its number from 1.
#' @param file If given, the sheet is also saved there, as `.png`, `.jpg` or `.webp`.
#' @inheritParams render_takes
#' @return A raster, which `plot()` draws.
#' @seealso [ltxchain_tables], [plan_track()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' cast <- data.frame(name = "ball", look = "a red ball", images = I(list(matrix("red", 32, 32))))
#' shots <- data.frame(prompt = "@@ball on a black background", seconds = 1)
#' plot(cast_sheet(shots, 1, cast = cast, model = "demo"))
#' }
#' @export
cast_sheet <- function(track, shot, file = NULL, ..., pipeline = NULL) {
  arguments <- list(track = track, shot = shot, file = file, ...)
  as.raster(intensities(ask("cast_sheet", arguments, pipeline)))
}
