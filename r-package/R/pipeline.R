#' Load and free a model
#'
#' A pipeline is a model with its options. Its weights load when first needed, and stay until it is
#' closed or garbage collected. With no options, each render chooses what fits the machine.
#'
#' A copy of a pipeline, such as one that is sent to a `future` worker or saved with [saveRDS()],
#' loads itself where it is used. Each R process has its own Python worker, and so holds its own
#' copy of the weights. Pipelines with equal options hash equally, so one can be a global object in
#' `_targets.R`.
#'
#' Where `options(ltxchain.server)` or `LTXCHAIN_SERVER` names a server, this gives that server's
#' model, and refuses options that it does not have: see [connect_pipeline()].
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
#' @param diffusion_vae The video codec's file that has the diffusion decoder. The default is
#'   LTX-2.5's.
#' @param audio_vae Likewise for the sound's codec, with the vocoder. By default, it is looked for.
#' @param text_projection Likewise for the text projection. By default, it is looked for.
#' @param lora Files, or strengths named by file, as in `c("style.safetensors" = 0.8)`. The default
#'   is none.
#' @param distilled_lora The LoRA of the guided recipe's second stage, given as for `lora`. The
#'   default is the published one.
#' @param ic_lora The IC-LoRA through which a `reference` drives the picture, given as for `lora`.
#'   The default is none.
#' @param sheet_lora The LoRA for shots that have pictures of their cast, given as for `lora`. The
#'   default is the published one.
#' @param voice_lora Likewise for shots that have a voice. The default is the published one.
#' @param detail_lora Likewise for the detailed recipe. The default is the published one.
#' @param recipe `"distilled"`, `"guided"` for a dev checkpoint, or `"detailed"` for LTX-2.5. The
#'   default follows the model's name. A render may give it beside a `pipeline`.
#' @param decoder `"conv"`, or LTX-2.5's slower `"diffusion"`. The default is `"conv"` if the model
#'   has it. A render may give it beside a `pipeline`.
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
                          video_vae = NULL, diffusion_vae = NULL, audio_vae = NULL,
                          text_projection = NULL, lora = NULL, distilled_lora = NULL,
                          ic_lora = NULL, sheet_lora = NULL, voice_lora = NULL, detail_lora = NULL,
                          recipe = NULL, decoder = NULL, device = NULL, precision = NULL,
                          text_precision = NULL, attention = NULL, vram = NULL, ram = NULL,
                          residency = NULL, pin = NULL, compile = NULL) {
  options <- named_arguments()
  new_pipeline(c(options[!vapply(options, is.null, logical(1))], list(...)), named_server())
}

#' Use the card of another machine
#'
#' Reaches the model that `ltxchain serve` keeps loaded, so that R needs neither Python nor a card.
#' Every function takes the same arguments and gives the same results as with [load_pipeline()].
#' Scripts, media and R's own pictures and sounds go up, and the files are written on this machine.
#'
#' Set `options(ltxchain.server = )`, or the environment variable `LTXCHAIN_SERVER`, to send every
#' call there without a `pipeline`. Otherwise the functions that need no model, such as
#' [read_frames()] and [pin_seeds()], go where the last render or plan went.
#'
#' The token is read from `LTXCHAIN_TOKEN` for each request, and no object holds it. A server on
#' this machine needs none. An SSH tunnel is the simplest safe way to another:
#' `ssh -N -L 8760:127.0.0.1:8760 studio-pc`. For a server with a certificate of its own, name that
#' file in `SSL_CERT_FILE`.
#'
#' @section What differs:
#' * The server has one model. Options that name another are refused, but `recipe` and `decoder` may
#'   differ for all but takes. Weights that both machines have are compared by their content, and
#'   a match by a file's name alone gives a warning.
#' * Work folders are on the server. A bare name, as in `work = "w"`, is its folder of that name,
#'   and a path stands for a folder there.
#' * The videos of a sweep are fetched when the last has been rendered.
#' * If R ends during a render, the job goes on, and the same call collects it.
#' * One call reads at most 256 MiB of frames or sound, and renders at most 1,000 videos.
#' * [doctor()] and [open_studio()] need the Python half.
#'
#' @param url Such as `"http://127.0.0.1:8760"`, which is the default unless the option or the
#'   variable is set.
#' @return An `ltxchain_pipeline`. Closing it leaves the server's model loaded.
#' @seealso [load_pipeline()], [txt2vid()], [ltxchain_conditions]
#' @examples
#' \dontrun{
#' pipe <- connect_pipeline("http://127.0.0.1:8760")
#' txt2vid("A lighthouse in a storm", "storm.mp4", pipeline = pipe)
#' }
#' @export
connect_pipeline <- function(url = NULL) {
  server <- if (is.null(url)) named_server()
  new_pipeline(list(), server %||% server_address(url %||% "127.0.0.1"))
}

# It holds nothing of this session's, so that equal options hash equally. `the$pipelines` has the id
# of each that was made here, by its address, and any other is a copy.
new_pipeline <- function(options, server) {
  pipeline <- structure(new.env(parent = emptyenv()), class = "ltxchain_pipeline")
  pipeline$options <- options # so that a new worker can load it again
  pipeline$folder <- if (names_files(options)) working_folder()
  pipeline$server <- server
  pipeline$closed <- FALSE
  # The id is unlike any other session's, and is not from R's generator.
  the$pipelines[[rlang::obj_address(pipeline)]] <- basename(tempfile(""))
  reg.finalizer(pipeline, function(pipeline) {
    drop_pipeline(pipeline)
    the$pipelines[[rlang::obj_address(pipeline)]] <- NULL
  })
  model <- ask("load_pipeline", options, pipeline)
  pipeline$description <- paste0(model, if (!is.null(server)) paste(", at", server))
  pipeline
}

names_files <- function(options) {
  texts <- c(unlist(lapply(options, names)), unlist(Filter(is.character, options)), character())
  any(file.exists(without_strength(texts)))
}

#' @rdname load_pipeline
#' @export
close.ltxchain_pipeline <- function(con, ...) {
  was_open <- !con$closed
  con$closed <- TRUE
  if (!is.null(con$server)) {
    # With no Python half, only the server can still read the results.
    if (identical(the$last_server, con$server) && nzchar(locate(chosen_python()))) {
      the$last_server <- NULL
    }
  } else if (was_open && !is_copy(con)) {
    drop_pipeline(con)
    worker <- current_worker()
    is_idle <- !is.null(worker) && !has_jobs(worker)
    # With no model left, ending the process also returns what torch and the driver hold.
    if (is_idle && (!worker$process$is_alive() || ask("close", server = NULL))) stop_worker()
  }
  invisible()
}

#' @export
print.ltxchain_pipeline <- function(x, ...) {
  is_waiting <- is_copy(x) && is.null(x$server)
  state <- if (x$closed) "closed" else if (is_waiting) "a copy, which loads when used" else "open"
  cat("<ltxchain pipeline> ", shown_text(x$description), " (", state, ")\n", sep = "")
  invisible(x)
}

#' Encode a prompt once, for any number of renders
#'
#' @param pipeline From [load_pipeline()] or [connect_pipeline()].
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
  checked_pipeline(pipeline) # Here it cannot be NULL.
  if (!is_absent(file)) {
    if (!is_string(file)) abort("input", "file must be the path of a file", argument = "file")
    check_destination(file, "file")
  }
  embeds <- ask("encode_prompt", list(prompt = prompt), pipeline, progress)
  if (is_string(file)) replace_file(file, "file", function(partial) writeBin(embeds$bytes, partial))
  structure(embeds, class = "ltxchain_embeds")
}

#' @export
print.ltxchain_embeds <- function(x, ...) {
  cat("<ltxchain embeddings> ", encodeString(x$prompt, quote = "\""), "\n", sep = "")
  invisible(x)
}

# Only a note for the next request, since a finalizer can run in the middle of this one.
drop_pipeline <- function(pipeline) {
  worker <- current_worker()
  if (!is.null(worker)) worker$dropped <- c(worker$dropped, id_of(pipeline))
}

id_of <- function(pipeline) {
  the$pipelines[[rlang::obj_address(pipeline)]]
}

is_copy <- function(pipeline) {
  is.null(id_of(pipeline))
}

checked_pipeline <- function(pipeline) {
  if (!inherits(pipeline, "ltxchain_pipeline")) {
    problem <- "pipeline must come from load_pipeline() or connect_pipeline()"
    abort("input", problem, argument = "pipeline")
  }
  if (pipeline$closed) {
    again <- if (is.null(pipeline$server)) "load_pipeline()" else "connect_pipeline()"
    abort("input", "pipeline was closed. Call ", again, " again.", argument = "pipeline")
  }
  pipeline
}

# Its files count from the folder in which it was loaded.
plain_options <- function(pipeline) {
  if (is.null(pipeline)) {
    return(NULL)
  }
  if (!is.null(pipeline$folder) && dir.exists(pipeline$folder)) withr::local_dir(pipeline$folder)
  plain_arguments(pipeline$options)
}

pipeline_handle <- function(pipeline) {
  if (!is.null(pipeline)) {
    list(id = id_of(pipeline), folder = pipeline$folder, is_copy = is_copy(pipeline))
  }
}
