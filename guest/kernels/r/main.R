# The kernel for R. Cells run in the global environment, which holds nothing of ours.
local(envir = new.env(parent = baseenv()), {
  # R cannot open a descriptor by its number, so a filter relays each direction. It also takes a
  # carriage return for a line end, so those are escaped on the way in.
  from_guest <- pipe(r"(trap '' INT; LC_ALL=C exec stdbuf -oL sed 's/\r/\\r/g' <&3)", "r")
  to_guest <- pipe("trap '' INT; exec cat >&3", "w")
  plots <- tempfile("plots")
  devices <- integer()

  send <- function(...) {
    flush(stdout())
    writeLines(paste(...), to_guest, useBytes = TRUE)
    flush(to_guest)
  }

  emit <- function(...) {
    valid <- function(text) iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "byte")
    event <- rapply(list(...), valid, "character", how = "replace")
    send("event", jsonlite::toJSON(event, auto_unbox = TRUE))
  }

  unescape <- function(text) {
    escapes <- gregexpr("\\\\.", text, perl = TRUE)
    meanings <- c("\\n" = "\n", "\\r" = "\r", "\\\\" = "\\")
    regmatches(text, escapes) <- lapply(regmatches(text, escapes), function(found) meanings[found])
    text
  }

  # The next cell, or NULL at end of file.
  receive <- function() {
    cell <- list(env = character())
    while (length(line <- readLines(from_guest, 1, encoding = "UTF-8"))) {
      argument <- unescape(sub("^[a-z]+ ?", "", line))
      switch(sub(" .*", "", line),
        env = cell$env[sub("=.*", "", argument)] <- sub("^[^=]*=", "", argument),
        setup = cell$env <- character(),
        forked = {
          Sys.setenv(E2B_SANDBOX_ID = argument)
          # R would seed itself from the time and the pid, which forks share.
          source <- file("/dev/urandom", "rb", raw = TRUE)
          set.seed(readBin(source, "integer") %/% 2L)
          close(source)
        },
        code = cell$code <- argument,
        run = return(cell)
      )
    }
  }

  # Sets variables (NA removes one), and returns what puts them back.
  swap_environment <- function(env) {
    if (!length(env)) {
      return(env)
    }
    before <- Sys.getenv(names(env), unset = NA, names = TRUE)
    Sys.unsetenv(names(env))
    if (!all(is.na(env))) do.call(Sys.setenv, as.list(env[!is.na(env)]))
    before
  }

  open_device <- function(...) {
    dir.create(plots, showWarnings = FALSE, recursive = TRUE)
    pages <- sprintf("%04d-%%04d.png", length(devices))
    grDevices::png(file.path(plots, pages), width = 840, height = 840, res = 120)
    devices <<- c(devices, grDevices::dev.cur())
  }

  emit_plots <- function() {
    for (device in intersect(devices, grDevices::dev.list())) grDevices::dev.off(device)
    devices <<- integer()
    for (page in list.files(plots, full.names = TRUE)) {
      png <- gsub("\n", "", jsonlite::base64_enc(readBin(page, "raw", file.size(page))))
      emit(type = "result", is_main_result = FALSE, text = "plot", png = png)
      unlink(page)
    }
  }

  # Prints visible values as the console does, but returns the last one's text.
  evaluate <- function(code) {
    expressions <- parse(text = code, keep.source = FALSE, encoding = "UTF-8")
    show <- function(value) eval(quote(print(x)), list(x = value), globalenv())
    for (i in seq_along(expressions)) {
      outcome <- withVisible(eval(expressions[[i]], globalenv()))
      if (!outcome$visible) next
      if (i == length(expressions)) {
        return(utils::capture.output(show(outcome$value)))
      }
      show(outcome$value)
    }
  }

  emit_error <- function(condition) {
    call <- conditionCall(condition)
    ours <- is.null(call) || identical(call, quote(eval(expressions[[i]], globalenv())))
    place <- if (ours) "" else paste0(" in ", deparse(call)[[1]])
    value <- paste(conditionMessage(condition), collapse = "\n")
    traceback <- paste0("Error", place, ": ", value)
    emit(type = "error", name = class(condition)[[1]], value = value, traceback = traceback)
  }

  run <- function(cell) {
    # An interruption that came too late for the last cell is not meant for this one.
    tryCatch(allowInterrupts(Sys.sleep(0)), interrupt = identity)
    before <- swap_environment(cell$env)
    send("started")
    outcome <- tryCatch(
      allowInterrupts(evaluate(gsub("\r\n", "\n", cell$code, fixed = TRUE))),
      error = identity, interrupt = identity
    )
    try(emit_plots())
    if (inherits(outcome, "error")) {
      emit_error(outcome)
    } else if (is.character(outcome) && length(outcome)) {
      emit(type = "result", is_main_result = TRUE, text = paste(outcome, collapse = "\n"))
    }
    swap_environment(before)
    send("done")
  }

  options(device = open_device, warn = 1)
  suspendInterrupts({
    send("hello", Sys.getpid())
    while (!is.null(cell <- receive())) run(cell)
  })
})
