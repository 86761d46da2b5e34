in_python <- local({
  found <- NULL
  function(name) {
    skip_without_python()
    found <<- found %||% strsplit(strsplit(python("
import inspect, ltxchain
from ltxchain.options import OPTIONS
from ltxchain.pipeline.methods import BasePipeline
from ltxchain.script.schema import ONE_SHOT, TABLES
methods = BasePipeline.render, BasePipeline.render_all, BasePipeline.takes
for function in ltxchain.txt2vid, ltxchain.load, ltxchain.plan, ltxchain.storyboard, *methods:
    print(function.__name__, *inspect.signature(function).parameters)
keys = [key for table in TABLES.values() for key in table.values()]
for kind in {key.file for key in keys} - {None}:
    print(f'file:{kind}', *(key.name for key in keys if key.file == kind))
for kind in {option.kind for option in OPTIONS.values()}:
    print(f'option:{kind}', *(name for name in OPTIONS if OPTIONS[name].kind == kind))
for table, keys in TABLES.items():
    print(table, *keys)
defaults = {name: declared.default for name, declared in (ONE_SHOT | OPTIONS).items()}
shown = lambda x: str(x).upper() if x is True else x if isinstance(x, str) else f'{float(x):g}'
print('defaults', *(f'{k}={shown(x)}' for k, x in defaults.items() if x not in (None, ())))
"), "\n")[[1]], " ")
    setdiff(Find(function(words) words[1] == name, found)[-1], c("self", "unknown"))
  }
})

# The text of each argument's entry in a page of the help.
help_entries <- function(page) {
  rd <- tools::Rd_db("ltxchain")[[paste0(page, ".Rd")]]
  tagged <- function(parts, tag) Filter(function(part) attr(part, "Rd_tag") == tag, parts)
  items <- tagged(tagged(rd, "\\arguments")[[1]], "\\item")
  text <- function(n) vapply(items, function(item) paste(unlist(item[[n]]), collapse = ""), "")
  stats::setNames(text(2), text(1))
}

test_that("the arguments are Python's", {
  own <- function(f) setdiff(names(formals(f)), c("...", "pipeline", "wait", "sample_rate"))
  of_shots <- c("handles", "font") # R's txt2vid() and plan_track() take a data frame too.
  expect_setequal(own(txt2vid), c(in_python("txt2vid"), of_shots))
  expect_setequal(own(load_pipeline), in_python("load"))
  expect_setequal(own(plan_track), c(in_python("plan"), of_shots))
  expect_setequal(own(storyboard), in_python("storyboard"))
  expect_setequal(own(render_takes), in_python("takes"))
  expect_setequal(own(render_track), c(
    in_python("render"), in_python("track"), in_python("load"),
    "cast", "keyframes", "retakes", "scales"
  ))
  expect_setequal(own(render_tracks), c(
    in_python("render_all"), "outputs", of_shots,
    setdiff(in_python("plan"), c("track", "output", "prompt", "shots"))
  ))
})

test_that("R knows every key that names a file", {
  of_kinds <- function(...) unlist(lapply(c(...), in_python))
  expect_setequal(picture_keys, of_kinds("file:image"))
  expect_setequal(sound_keys, of_kinds("file:sound", "file:voice"))
  expect_setequal(footage_keys, of_kinds("file:footage"))
  expect_setequal(lora_keys, of_kinds("file:lora", "option:lora", "option:loras"))
  expect_setequal(weight_keys, of_kinds("option:model", "option:part"))
  expect_identical(setdiff(of_kinds("file:font", "file:subtitles"), input_keys), character())
})

test_that("the help gives each default, and it is Python's", {
  entries <- help_entries("txt2vid")
  unset <- setdiff(names(Filter(is.null, formals(txt2vid))), "prompt")
  for (name in unset) expect_match(entries[[name]], "default", info = name)
  for (pair in strsplit(in_python("defaults"), "=")) {
    said <- sprintf('(%1$s"? \\(the default\\)|default is %1$s\\b|it is %1$s\\b)', pair[2])
    expect_match(entries[[pair[1]]], said, info = pair[1])
  }
})

test_that("the help names every column and scale", {
  page <- unlist(tools::Rd_db("ltxchain")[["ltxchain_tables.Rd"]])
  columns <- c(in_python("shot"), in_python("cast"), in_python("keyframe"), in_python("retake"))
  expect_identical(setdiff(columns, page), character())
  for (scale in in_python("scales")) expect_match(help_entries("txt2vid")[["scales"]], scale)
})
