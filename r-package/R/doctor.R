#' Check and measure this machine
#'
#' It needs the Python half. For a server, run `ltxchain doctor` on its machine.
#'
#' @param device Such as `"cuda:1"` or `"cpu"`. The default is the GPU, if there is one.
#' @inheritParams txt2vid
#' @return A data frame with a row for each check: `name`, `value`, `unit`, `ok` and `detail`. It
#'   prints as a report, which names the device and ends with a verdict.
#' @seealso [plan_track()], [install_ltxchain()]
#' @examples
#' \dontrun{
#' doctor() # It saves its measurements in ltxchain's cache, for plan_track().
#' }
#' @export
doctor <- function(device = NULL, progress = TRUE) {
  found <- ask("doctor", list(device = device), progress = progress, server = NULL)
  structure(found$checks, class = c("ltxchain_doctor", class(found$checks)), found = found)
}

# The report is of all the checks, so a part of the table prints as a table.
#' @export
print.ltxchain_doctor <- function(x, ...) {
  found <- attr(x, "found")
  if (identical(c(x), c(found$checks))) {
    writeLines(shown_text(found$report))
  } else {
    table <- as.data.frame(x)
    if (is.double(table[["value"]])) table$value <- formatC(table$value, digits = 3, format = "fg")
    print(table, ...)
  }
  invisible(x)
}
