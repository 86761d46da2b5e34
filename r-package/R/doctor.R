#' Check and measure this machine
#'
#' @param device Such as `"cuda:1"` or `"cpu"`. The default is the GPU, if there is one.
#' @inheritParams txt2vid
#' @return A data frame with a row for each check: `name`, `value`, `unit`, `ok` and `detail`.
#' @seealso [plan_track()], [install_ltxchain()]
#' @examples
#' \dontrun{
#' doctor() # It saves its measurements in ltxchain's cache, for plan_track().
#' }
#' @export
doctor <- function(device = NULL, progress = TRUE) {
  ask("doctor", list(device = device), progress = progress)
}
