#' Data frames of shots, keyframes and retakes
#'
#' `NA` or an empty cell leaves a value at its default. Times, pictures and sounds are as in
#' [txt2vid()], and those that are R's objects go in a list column, as in `I(list(plot))`.
#'
#' @section Shots:
#' * `prompt`: what is seen and heard.
#' * `seconds` or `frames`: its length. The next shot's `start`, or its own `audio`, can set that
#'   instead.
#' * `join`: `"continue"` (the default) carries on from the shot before, and `"cut"` does not.
#' * `name`: a label for `shots =`, files and messages. It never changes the picture.
#' * `seed`: which take of this shot. The default is its position, from 0. The argument `seed` is
#'   the whole film's, and changes every shot.
#' * `image` or `video`: the first frame, or footage to carry on from, after a cut.
#' * `audio`: the shot's own sound, which drives its picture.
#' * `negative_prompt`, `reference` and `reference_strength`: as in [txt2vid()], for this shot.
#'
#' @section Keyframes:
#' * `at`: a time, or `"end"` for the last frame.
#' * `image`: what the picture should be then.
#' * `strength`: above 0, and at most 1 (the default). Less leaves the model more freedom.
#' * `shot`: the name or number of a shot, from whose start `at` then counts.
#'
#' @section Retakes:
#' * `start` and `end`: the range to generate again, with both ends held.
#' * `seed` and `prompt`: for this range. The defaults are the film's and the shot's.
#' * `shot`: as for a keyframe.
#'
#' @section From a spreadsheet:
#' A table from [read.csv()] needs no cleaning. Capitals do not matter in headers or in `join`, and
#' empty rows are passed over. Other columns, such as notes and row names, are ignored, and one
#' message names them. A column that looks like a misspelling is an error, as is one that cannot
#' differ between rows, such as `fps`.
#'
#' @seealso [txt2vid()], [render_track()], [read_track()], and [render_tracks()] for a data frame
#'   with a row for each video
#' @examplesIf has_ltxchain()
#' \donttest{
#' shots <- read.csv(text = "
#' Prompt,Frames,Join,Notes
#' a red ball on a black background,9,,the opening
#' ,,,
#' a blue ball on a white background,9,Cut,")
#' txt2vid(shots, model = "demo", size = "64x64")$shots
#' }
#' @name ltxchain_tables
NULL

# Spreadsheets leave capitals, spaces and a byte order mark in their headers.
is_seed_column <- function(names) {
  grepl("^(X[.]U[.]FEFF[.]|X[.]{3}|[^a-z]*)seed[ .]*$", names, ignore.case = TRUE, useBytes = TRUE)
}
