#' Data frames of shots, the cast, keyframes and retakes
#'
#' `NA` or an empty cell leaves a value at its default. Times, pictures and sounds are as in
#' [txt2vid()], and those that are R's objects go in a list column, as in `I(list(plot))`.
#'
#' @section Shots:
#' * `prompt`: what is seen and heard.
#' * `title`, `still` or `footage`: in place of a prompt, words, a picture or footage that is shown
#'   as it is.
#' * `seconds` or `frames`: its length. The next shot's `start`, or its own `audio` and the `pause`
#'   after that, can set it instead.
#' * `skip`: the time that is left out at the start of its take or its footage.
#' * `join`: `"continue"` (the default) carries on from the shot before. `"cut"` does not, and nor
#'   do `"dissolve"` and `"fade"`, which take the time `transition` (0.5 s by default).
#' * `continues`: the name or number of an earlier shot, whose scene goes on where it left off.
#' * `name`: a label for `shots =`, files and messages. It never changes the picture.
#' * `seed`: which take of this shot. The default is its position, from 0.
#' * `film_seed`: the seed of the whole film, which changes every shot. The argument `seed` takes
#'   its place. [pin_seeds()] writes it, with each shot's `seed` and the `extent` of its take.
#' * `image` or `video`: the first frame, or footage to carry on from, after a cut.
#' * `audio`: the shot's own sound, which drives its picture.
#' * `sheet`: a ready picture of its cast, in place of the members' `images`.
#' * `speaker`: the member whose voice is heard, or `"none"`. The default is the first that has one.
#' * `negative_prompt`, `reference`, `reference_strength` and `window`: as in [txt2vid()], for this
#'   shot.
#'
#' @section The cast:
#' * `name`: one word. A prompt calls on the member with an `@` before it, as in `"@@mara waves"`.
#' * `look`: the words that then take its place. The default is the name.
#' * `images`: up to 16 pictures of it, as a list in a list column, or as paths with `;` between
#'   them. See [cast_sheet()].
#' * `voice`: a sound, with about 5 s of its speech.
#' * `lora`: `"FILE"` or `"FILE:STRENGTH"`, for the shots that name it.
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
#' * `only`: `"sound"` or `"picture"`. The other stays as it is.
#' * `shot`: as for a keyframe.
#'
#' @section From a spreadsheet:
#' A table from [read.csv()], readr or readxl needs no cleaning. Capitals do not matter in headers
#' or in `join`, and empty rows are passed over. Other columns, such as notes and row names, are
#' ignored, and one message names them. A column that looks like a misspelling is an error, as is
#' one that cannot differ between rows, such as `fps`.
#'
#' readr and spreadsheets take `0:02` for two minutes, and a script takes it for two seconds. So a
#' column of their times that are all whole minutes is an error: read it as text, or write the times
#' in full, as in `0:00:02`. readr also drops fractions of a second from a time, which text keeps.
#' A time cell that is read as a part of a day, as by openxlsx, or by readxl among text or numbers,
#' is an error too.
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
