# Edit a table of shots, and watch each one's preview while the film renders.
# Run it with: shiny::runApp(system.file("examples", "shots", package = "ltxchain"))

library(shiny)
library(ltxchain)

model <- "demo" # It knows a red, green, blue or yellow ball, on a black or white background.
first_shots <- data.frame(
  prompt = c(
    "a red ball on a black background", "a blue ball on a white background",
    "a green ball on a black background"
  ),
  seconds = 4,
  join = "cut"
)

# The inputs of a row are named after their column and the row's id.
shot_row <- function(id, shot) {
  name <- function(column) paste0(column, id)
  field <- function(column, ...) {
    tags$td(tags$input(id = name(column), class = "form-control", `aria-label` = column, ...))
  }
  tags$tr(
    id = name("row"),
    field("prompt", type = "text", value = shot$prompt),
    field("seconds", type = "number", value = shot$seconds, min = 0),
    tags$td(tags$select(
      id = name("join"), class = "form-control", `aria-label` = "join",
      tags$option("cut"), tags$option("continue", selected = if (shot$join == "continue") NA)
    )),
    field("seed", type = "number", value = id, min = 0),
    tags$td(actionButton(name("remove"), "Remove"))
  )
}

ui <- fluidPage(
  style = "max-width: 960px;",
  tags$style("#previews figure { display: inline-block; margin: 0 8px 8px 0; }
    #previews video { width: 176px; } #film video { width: 384px; } progress { width: 100%; }"),
  titlePanel("A film, shot by shot"),
  tags$table(
    class = "table",
    tags$thead(tags$tr(
      tags$th("Prompt", width = "50%"), tags$th("Seconds"), tags$th("Join", width = "15%"),
      tags$th("Seed"), tags$th()
    )),
    tags$tbody(id = "shots")
  ),
  p(
    actionButton("add", "Add a shot"),
    actionButton("render", "Render", class = "btn-primary"),
    actionButton("cancel", "Cancel"),
    textOutput("length", inline = TRUE)
  ),
  uiOutput("status"),
  h4("Previews"),
  div(id = "previews"),
  h4("Film"),
  uiOutput("film")
)

server <- function(input, output, session) {
  folder <- tempfile("film-") # Every render uses it, so only what changes is rendered again.
  dir.create(folder)
  ids <- reactiveVal(integer())
  last_id <- 0
  job <- NULL
  state <- reactiveValues(text = "Press Render.", fraction = NULL, film = NULL)

  add_shot <- function(shot) {
    id <- last_id <<- last_id + 1
    insertUI("#shots", "beforeEnd", shot_row(id, shot))
    isolate(ids(c(ids(), id)))
    observeEvent(input[[paste0("remove", id)]], once = TRUE, {
      removeUI(paste0("#row", id))
      ids(setdiff(ids(), id))
    })
  }
  for (row in seq_len(nrow(first_shots))) add_shot(first_shots[row, ])
  observeEvent(input$add, add_shot(first_shots[1, ]))

  shots <- reactive({
    column <- function(name) sapply(ids(), function(id) c(input[[paste0(name, id)]], NA)[1])
    list2DF(sapply(c("prompt", "seconds", "join", "seed"), column, simplify = FALSE))
  })
  output$length <- renderText({
    seconds <- sum(unlist(shots()$seconds), na.rm = TRUE)
    sprintf("%d shots, %g s", length(ids()), seconds)
  })

  # These three are called whenever R is idle, so the page goes on answering.
  show_progress <- function(label, done, total, detail) {
    if (total > 0) {
      state$text <- paste(label, detail)
      state$fraction <- done / total
    }
  }
  show_preview <- function(preview) {
    figure <- tags$figure(preview, tags$figcaption(paste("Shot", preview$shot)))
    insertUI("#previews", "beforeEnd", figure, immediate = TRUE, session = session)
  }
  show_end <- function(text, film = NULL) {
    job <<- NULL
    state$text <- text
    state$fraction <- NULL
    state$film <- film
  }

  observeEvent(input$render, {
    req(is.null(job))
    removeUI("#previews > *", multiple = TRUE, immediate = TRUE)
    state$text <- "Starting"
    state$film <- NULL
    job <<- render_track(
      shots(), file.path(folder, "film.mp4"),
      model = model, progress = show_progress, on_preview = show_preview, wait = FALSE
    )
    promises::then(
      job,
      function(film) {
        kept <- sum(film$chunks$reused_stages > 0)
        show_end(sprintf("Done. Kept work served %d of %d chunks.", kept, nrow(film$chunks)), film)
      },
      function(error) {
        is_cancelled <- inherits(error, "ltxchain_cancelled_error")
        show_end(if (is_cancelled) "Cancelled. Finished chunks are kept." else error$message)
      }
    )
    NULL # An observer that gave the promise would hold up this page until the film was done.
  })

  cancel <- function() if (!is.null(job)) job$cancel()
  observeEvent(input$cancel, cancel())
  session$onSessionEnded(cancel)

  output$status <- renderUI(tagList(
    p(state$text, style = "white-space: pre-wrap;"),
    if (!is.null(state$fraction)) tags$progress(value = state$fraction)
  ))
  output$film <- renderUI(state$film)
}

shinyApp(ui, server)
