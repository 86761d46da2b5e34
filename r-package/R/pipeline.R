#' Load and free a model
#'
#' A pipeline is a model with its options. Its weights load when first needed, and stay until it is
#' closed or garbage collected. It lasts for one R session, and cannot be saved.
#'
#' `stop_worker()` frees all the memory that ltxchain holds, including the model that [txt2vid()]
#' keeps between calls. The next call starts a new worker, in which open pipelines load again.
#'
#' @section Model options:
#' With none, each render chooses what fits the machine.
#'
#' * `text_encoder`: a Gemma3 folder or hub repo.
#' * `upsampler`: the latent upsampler's file.
#' * `lora`: files, or strengths named by file, as in `c("style.safetensors" = 0.8)`.
#' * `device`: such as `"cuda:1"` or `"cpu"`.
#' * `precision`: `"auto"`, `"bf16"`, `"int8"`, `"fp8"`, `"nf4"` or `"fp32"`.
#' * `text_precision`: `"bf16"`, `"int8"` or `"nf4"`.
#' * `vram`, `ram`: budgets to keep within, such as `"16GiB"`.
#' * `residency`: `"auto"`, `"resident"`, `"cycled"` or `"streamed"`.
#' * `pin`: whether to page-lock the weights in RAM.
#' * `compile`: whether to compile the transformer.
#'
#' @param model `"ltx-2.3"` (the default), `"demo"`, a checkpoint file or a hub repo. The demo is a
#'   miniature that draws a coloured ball on a plain background, and needs no GPU or download.
#' @param ... Model options, by name. `close()` ignores them.
#' @param con A pipeline.
#' @return `load_pipeline()` gives an `ltxchain_pipeline`, and the others `NULL`, invisibly.
#' @examplesIf has_ltxchain()
#' \donttest{
#' pipe <- load_pipeline("demo", precision = "fp32")
#' pipe
#' close(pipe)
#' }
#' @export
load_pipeline <- function(model = NULL, ...) {
  pipeline <- structure(new.env(parent = emptyenv()), class = "ltxchain_pipeline")
  pipeline$options <- list(model = model, ...) # kept, so that a new worker can load it again
  pipeline$folder <- getwd()
  pipeline$session <- the$session
  pipeline$id <- the$pipelines <- the$pipelines + 1L
  pipeline$closed <- FALSE
  reg.finalizer(pipeline, drop_pipeline)
  pipeline$description <- ask("load_pipeline", pipeline = pipeline)
  pipeline
}

#' @rdname load_pipeline
#' @export
close.ltxchain_pipeline <- function(con, ...) {
  if (pipeline_state(con) == "open") {
    con$closed <- TRUE
    drop_pipeline(con)
    # With no model left, ending the process also returns what torch and the driver hold.
    if (!is.null(current_worker()) && (!current_worker()$process$is_alive() || ask("close"))) {
      stop_worker()
    }
  }
  invisible()
}

#' @export
print.ltxchain_pipeline <- function(x, ...) {
  cat("<ltxchain pipeline> ", x$description, " (", pipeline_state(x), ")\n", sep = "")
  invisible(x)
}

#' Encode a prompt once, for any number of renders
#'
#' @param pipeline From [load_pipeline()].
#' @param prompt What is seen and heard.
#' @param file If given, the embeddings are also saved there, as a safetensors file that
#'   `connector_embeds` takes in both R and Python.
#' @inheritParams txt2vid
#' @return An `ltxchain_embeds`, for the `connector_embeds` of [txt2vid()]. It holds the embeddings
#'   themselves, so [saveRDS()] keeps it for a later session.
#' @examplesIf has_ltxchain()
#' \donttest{
#' pipe <- load_pipeline("demo")
#' embeds <- encode_prompt(pipe, "a blue ball on a white background")
#' txt2vid(connector_embeds = embeds, pipeline = pipe, seconds = 1, size = "64x64")
#' }
#' @export
encode_prompt <- function(pipeline, prompt, file = NULL, progress = TRUE) {
  pipeline_handle(pipeline) # Here it cannot be NULL.
  ask("encode_prompt", list(prompt = prompt, file = file), pipeline, progress)
}

#' @export
print.ltxchain_embeds <- function(x, ...) {
  cat("<ltxchain embeddings> ", encodeString(x$prompt, quote = "\""), "\n", sep = "")
  invisible(x)
}

# Only a note for the next request, since a finalizer can run in the middle of this one.
drop_pipeline <- function(pipeline) {
  worker <- current_worker()
  if (!is.null(worker)) worker$dropped <- c(worker$dropped, pipeline$id)
}

pipeline_state <- function(pipeline) {
  if (pipeline$closed) {
    return("closed")
  }
  if (identical(pipeline$session, the$session)) "open" else "restored from a saved copy"
}

pipeline_handle <- function(pipeline) {
  if (!inherits(pipeline, "ltxchain_pipeline")) {
    abort("input", "pipeline must come from load_pipeline()", argument = "pipeline")
  }
  if (pipeline_state(pipeline) != "open") {
    abort(
      "input", "pipeline was ", pipeline_state(pipeline), ", so it holds no model. ",
      "Call load_pipeline() again.",
      argument = "pipeline"
    )
  }
  list(id = pipeline$id, folder = pipeline$folder)
}
