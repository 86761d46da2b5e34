# Edit a table of shots, and watch each one's preview while the film renders.
# Run it with: shiny::runApp(system.file("examples", "shots", package = "ltxchain"))
# It shows how to build on a job. For takes, trims, a cast and a timeline, see ?open_studio.

library(shiny)
library(ltxchain)

model <- "demo" # It knows a red, green, blue or yellow ball, on a black or white background.
folder <- file.path(tools::R_user_dir("ltxchain"), "shots-example")
dir.create(folder, showWarnings = FALSE, recursive = TRUE)
saved <- file.path(folder, "film.rds")
output_file <- file.path(folder, "film.mp4") # Every render uses it, and so reuses its work.

# The film is the app's and not a page's, and is saved, so a reload or a restart loses nothing.
# A shot's `id` names it to the page, and is its first seed, so it keeps its take when it moves.
first <- if (file.exists(saved)) readRDS(saved) else list(shots = data.frame(
  id = 1:3, prompt = paste("a", c("red", "blue", "green"), "ball on a black background"),
  seconds = "4", join = "cut", seed = c("1", "2", "3")
))
film <- reactiveValues(shots = first$shots, video = first$video, made_from = first$made_from)
state <- reactiveValues(text = "Press Render.", fraction = NULL, previews = list(), job = NULL)
observe(saveRDS(reactiveValuesToList(film), saved))

# `change` is what the page sent: a shot's `id`, and a column with its `value`, or an action.
edited <- function(shots, change) {
  row <- match(change$id, shots$id)
  rows <- seq_len(nrow(shots))
  if (is.na(row) || change$name == "Remove" && nrow(shots) == 1) {
    return(shots)
  }
  if (change$name %in% c("prompt", "seconds", "join", "seed")) {
    shots[row, change$name] <- change$value
    return(shots)
  }
  id <- max(shots$id) + 1
  copy <- replace(shots[row, ], c("id", "seed"), list(id, paste(id)))
  switch(change$name,
    Up = shots[order(replace(rows, row, row - 1.5)), ],
    Down = shots[order(replace(rows, row, row + 1.5)), ],
    Remove = shots[-row, ],
    Insert = rbind(shots, copy)[order(c(rows, row)), ]
  )
}

# A render takes the place of one that is under way, whose finished chunks it reuses.
start_render <- function(shots) {
  if (!all(nzchar(trimws(shots$seconds)))) {
    return(state$text <- "Give every shot its seconds.")
  }
  if (!is.null(state$job)) state$job$cancel()
  job <- NULL
  is_latest <- function() identical(isolate(state$job), job)
  # These are called whenever R is idle, so the page goes on answering.
  show_progress <- function(label, done, total, detail) {
    if (total > 0 && is_latest()) show(paste(label, detail), done / total)
  }
  show_preview <- function(preview) {
    if (is_latest()) state$previews <- c(isolate(state$previews), list(preview))
  }
  show_film <- function(video) {
    film$video <- video
    film$made_from <- shots
    kept <- sum(video$chunks$reused_stages > 0)
    if (is_latest()) show(sprintf("Kept work served %d of %d chunks.", kept, nrow(video$chunks)))
  }
  state$job <- job <- render_track(
    shots[-1], output_file,
    model = model, progress = show_progress, on_preview = show_preview, wait = FALSE
  )
  state$previews <- list()
  show("Starting", 0)
  promises::then(job, show_film, function(error) if (is_latest()) show(conditionMessage(error)))
}

show <- function(text, fraction = NULL) {
  state$text <- text
  state$fraction <- fraction
}

shot_row <- function(shot) {
  control <- function(tag, name, ...) tag(..., name = name, `aria-label` = name)
  field <- function(tag, name, ...) tags$td(control(tag, name, class = "form-control", ...))
  button <- function(name) control(tags$button, name, name, class = "btn btn-default btn-sm")
  option <- function(join) tags$option(join, selected = if (join == shot$join) NA)
  tags$tr(
    `data-id` = shot$id,
    field(tags$input, "prompt", value = shot$prompt),
    field(tags$input, "seconds", value = shot$seconds),
    field(tags$select, "join", lapply(c("cut", "continue", "fade"), option)),
    field(tags$input, "seed", value = shot$seed),
    tags$td(lapply(c("Up", "Down", "Insert", "Remove"), button), style = "white-space: nowrap;")
  )
}

ui <- fluidPage(
  style = "max-width: 960px;",
  tags$style("#previews figure { display: inline-block; margin: 0 8px 8px 0; }
    #previews video { width: 176px; } #film video { width: 384px; } progress { width: 100%; }"),
  # The second click of a double click would land on the row that has moved up.
  tags$script(HTML("$(document).on('input click', '#shots [name]', function (event) {
    if ((event.type === 'click') !== (this.tagName === 'BUTTON') || event.detail > 1) return;
    const change = { id: $(this).closest('tr').data('id'), name: this.name, value: this.value };
    Shiny.setInputValue('change', change, { priority: 'event' });
  });")),
  titlePanel("A film, shot by shot"),
  p("This is a small example. For takes, trims, a cast and a timeline, run", code("open_studio()")),
  tags$table(
    class = "table",
    tags$thead(tags$tr(
      tags$th("Prompt", width = "40%"), tags$th("Seconds"), tags$th("Join", width = "14%"),
      tags$th("Seed"), tags$th()
    )),
    uiOutput("shots", container = tags$tbody)
  ),
  p(actionButton("render", "Render", class = "btn-primary"), actionButton("cancel", "Cancel")),
  uiOutput("status"),
  h4("Previews"),
  div(id = "previews"),
  h4(textOutput("heading")),
  uiOutput("film")
)

server <- function(input, output, session) {
  session$allowReconnect("force")
  # The rows are drawn again only when their order changes, so typing keeps its place.
  ids <- reactiveVal()
  observe(ids(film$shots$id))
  output$shots <- bindEvent(x = renderUI({
    lapply(seq_along(ids()), function(row) shot_row(film$shots[row, ]))
  }), ids())
  observeEvent(input$change, film$shots <- edited(film$shots, input$change))
  observeEvent(input$render, {
    tryCatch(start_render(film$shots), error = function(error) show(conditionMessage(error)))
    NULL # An observer that gave the promise would hold up this page until the film was done.
  })
  observeEvent(input$cancel, if (!is.null(state$job)) state$job$cancel())

  output$status <- renderUI(tagList(
    p(state$text, style = "white-space: pre-wrap;"),
    if (!is.null(state$fraction)) tags$progress(value = state$fraction)
  ))
  shown <- 0 # previews, which are added one by one so that those that play go on playing
  observeEvent(state$previews, ignoreNULL = FALSE, {
    if (length(state$previews) < shown) removeUI("#previews > *", multiple = TRUE)
    for (preview in utils::tail(state$previews, max(length(state$previews) - shown, 0))) {
      insertUI("#previews", ui = tags$figure(preview, tags$figcaption("Shot", preview$shot)))
    }
    shown <<- length(state$previews)
  })
  output$heading <- renderText({
    if (identical(film$made_from, film$shots)) "Film" else "Film (not yet of this table)"
  })
  output$film <- renderUI(div(req(film$video), p(downloadLink("save", "Save"))))
  output$save <- downloadHandler("film.mp4", function(file) file.copy(output_file, file))
}

shinyApp(ui, server)
