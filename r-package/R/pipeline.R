#' Load and free a model
#'
#' A pipeline is a model with its options. Its weights load when first needed, and stay until it is
#' closed or garbage collected. With no options, each render chooses what fits the machine.
#'
#' A copy of a pipeline, such as one that is sent to a `future` worker or saved with [saveRDS()],
#' loads itself where it is used. Each R process has its own Python worker, and so holds its own
#' copy of the weights.
#'
#' `stop_worker()` frees all the memory that ltxchain holds, including the model that [txt2vid()]
#' keeps between calls, and ends any render in the background. The next call starts a new worker, in
#' which open pipelines load again.
#'
#' @param model `"ltx-2.3"` (the default), `"ltx-2.5"`, either with `"-dev"`, `"demo"`, a checkpoint
#'   file or a hub repo. The demo is a miniature that draws a coloured ball on a plain background,
#'   and needs no GPU or download.
#' @param ... Must be empty, so that the options are given by their full names. `close()` ignores
#'   it.
#' @param text_encoder Gemma, as a folder, a file or a hub repo. The default is the model's.
#' @param upsampler The latent upsampler's file. The default is the model's.
#' @param video_vae The video codec's file, for a `model` that is a transformer alone. By default,
#'   it is looked for near that file.
#' @param audio_vae Likewise for the sound's codec, with the vocoder. By default, it is looked for.
#' @param text_projection Likewise for the text projection. By default, it is looked for.
#' @param lora Files, or strengths named by file, as in `c("style.safetensors" = 0.8)`. The default
#'   is none.
#' @param distilled_lora The LoRA of the guided recipe's second stage, given as for `lora`. The
#'   default is the published one.
#' @param ic_lora The IC-LoRA through which a `reference` drives the picture, given as for `lora`.
#'   The default is none.
#' @param recipe `"distilled"`, or `"guided"` for a dev checkpoint. The default follows the model's
#'   name.
#' @param device Such as `"cuda:1"` or `"cpu"`. The default is the GPU.
#' @param precision `"auto"` (the default), `"bf16"`, `"int8"`, `"fp8"`, `"nf4"`, `"nvfp4"` (on an
#'   RTX 50) or `"fp32"`.
#' @param text_precision Gemma's: `"bf16"` (the default), `"int8"` or `"nf4"`.
#' @param attention `"exact"` (the default), or `"int8"` or `"sparse"`, which are faster and lossy.
#' @param vram Device memory to keep within, such as `"16GiB"`. The default is what is free.
#' @param ram RAM to keep within, such as `"32GiB"`. The default is what is free.
#' @param residency `"auto"` (the default), `"resident"`, `"cycled"` or `"streamed"`.
#' @param pin Whether to page-lock the weights in RAM. The default is `TRUE`.
#' @param compile Whether to compile the transformer. By default, it is where that saves time.
#' @param con A pipeline.
#' @return `load_pipeline()` gives an `ltxchain_pipeline`, and the others `NULL`, invisibly.
#' @seealso [txt2vid()], [plan_track()], [encode_prompt()], [doctor()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' pipe <- load_pipeline("demo", precision = "fp32")
#' pipe
#' }
#' \dontrun{
#' close(pipe)
#' }
#' @export
load_pipeline <- function(model = NULL, ..., text_encoder = NULL, upsampler = NULL,
                          video_vae = NULL, audio_vae = NULL, text_projection = NULL, lora = NULL,
                          distilled_lora = NULL, ic_lora = NULL, recipe = NULL, device = NULL,
                          precision = NULL, text_precision = NULL, attention = NULL, vram = NULL,
                          ram = NULL, residency = NULL, pin = NULL, compile = NULL) {
  pipeline <- structure(new.env(parent = emptyenv()), class = "ltxchain_pipeline")
  # The options are kept, so that a new worker can load it again.
  options <- named_arguments()
  pipeline$options <- c(options[!vapply(options, is.null, logical(1))], list(...))
  pipeline$folder <- getwd()
  pipeline$session <- the$session
  pipeline$id <- basename(tempfile("")) # unlike any other session's, and not from R's generator
  pipeline$closed <- FALSE
  reg.finalizer(pipeline, drop_pipeline)
  pipeline$description <- ask("load_pipeline", pipeline = pipeline)
  pipeline
}

#' @rdname load_pipeline
#' @export
close.ltxchain_pipeline <- function(con, ...) {
  was_open <- !con$closed
  con$closed <- TRUE
  if (was_open && !is_copy(con)) {
    drop_pipeline(con)
    worker <- current_worker()
    # With no model left, ending the process also returns what torch and the driver hold.
    if (!is.null(worker) && !has_jobs(worker) && (!worker$process$is_alive() || ask("close"))) {
      stop_worker()
    }
  }
  invisible()
}

#' @export
print.ltxchain_pipeline <- function(x, ...) {
  state <- if (x$closed) "closed" else if (is_copy(x)) "a copy, which loads when used" else "open"
  cat("<ltxchain pipeline> ", shown_text(x$description), " (", state, ")\n", sep = "")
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
#' @seealso [load_pipeline()], [txt2vid()]
#' @examplesIf has_ltxchain()
#' \donttest{
#' pipe <- load_pipeline("demo")
#' embeds <- encode_prompt(pipe, "a blue ball on a white background")
#' txt2vid(connector_embeds = embeds, pipeline = pipe, frames = 9, size = "64x64")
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

is_copy <- function(pipeline) {
  !identical(pipeline$session, the$session)
}

pipeline_handle <- function(pipeline) {
  if (!inherits(pipeline, "ltxchain_pipeline")) {
    abort("input", "pipeline must come from load_pipeline()", argument = "pipeline")
  }
  if (pipeline$closed) {
    abort(
      "input", "pipeline was closed, so it holds no model. Call load_pipeline() again.",
      argument = "pipeline"
    )
  }
  list(id = pipeline$id, folder = pipeline$folder, is_copy = is_copy(pipeline))
}
