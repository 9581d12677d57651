"""The child process, which embeds R and serves calls. It is the only importer of rpy2.

Requests and replies are pickles on its original standard input and output. A value is a node
`(type, content, attributes)` of plain Python and numpy objects; see `_convert`.
"""

import os
import pickle
import shutil
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

import numpy as np

# The arguments arrive as R values, so only `source` is parsed.
CALL_SOURCE = """
function(source, args) tryCatch(
  list(TRUE, do.call(eval(str2expression(source), new.env(parent = globalenv())), args)),
  error = function(e) list(FALSE, conditionMessage(e))
)
"""
# Source the profiles that R normally reads at start-up. They often set the library paths.
READ_PROFILES_SOURCE = """
function(site, user) {
  if (site == "") site <- file.path(R.home("etc"), "Rprofile.site")
  if (user == "") user <- if (file.exists(".Rprofile")) ".Rprofile" else "~/.Rprofile"
  for (profile in c(site, user)) if (file.exists(profile)) try(source(profile))
}
"""
KEPT_ATTRIBUTES = ("names", "dim", "levels", "class")
R_TYPE_NAMES = {
    "VECSXP": "list",
    "STRSXP": "character",
    "REALSXP": "double",
    "INTSXP": "integer",
    "LGLSXP": "logical",
}


class EmbeddedR:
    """An R interpreter embedded in this process."""

    def __init__(self) -> None:
        # At start-up rpy2 parses the output of Rscript, which a profile that prints would corrupt.
        site, user = (os.environ.get(name, "") for name in ("R_PROFILE", "R_PROFILE_USER"))
        os.environ.update(R_PROFILE=os.devnull, R_PROFILE_USER=os.devnull)
        from rpy2 import rinterface

        rinterface.embedded.set_initoptions(("rpy2", "--quiet", "--no-save", "--no-restore"))
        rinterface.initr(interactive=False)
        rinterface.evalr(READ_PROFILES_SOURCE)(site, user)
        self.rinterface = rinterface
        self.base = rinterface.baseenv
        self.call_wrapper = rinterface.evalr(CALL_SOURCE)

    def call(self, source: str, args: tuple) -> tuple[str, Any]:
        """Return ("value", node) or ("error", message)."""
        succeeded, result = self.call_wrapper(source, self.to_r(args))
        return ("value", self.from_r(result)) if succeeded[0] else ("error", result[0])

    def to_r(self, node: tuple) -> Any:
        """Build an R value from a node."""
        rinterface, (kind, content, attributes) = self.rinterface, node
        if kind == "NULL":
            return rinterface.NULL
        if kind == "list":
            value = rinterface.ListSexpVector([self.to_r(item) for item in content])
        elif kind == "character":
            value = rinterface.StrSexpVector(
                [rinterface.NA_Character if s is None else s for s in content]
            )
        else:
            vector = rinterface.FloatSexpVector if kind == "double" else rinterface.IntSexpVector
            value = vector.from_memoryview(memoryview(content)) if len(content) else vector([])
            if kind == "logical":
                value = self.base["as.logical"](value)
        for name, attribute in attributes.items():
            value = self.base["attr<-"](value, name, self.to_r(attribute))
        return value

    def from_r(self, value: Any) -> tuple:
        """Convert an R value to a node. An unsupported type, such as a function, becomes NULL."""
        kind = R_TYPE_NAMES.get(self.rinterface.RTYPES(value.typeof).name)
        content: Any
        if kind == "list":
            content = [self.from_r(item) for item in value]
        elif kind == "character":
            missing = self.copy_vector(self.base["is.na"](self.strip_attributes(value)), "logical")
            text = self.base["enc2utf8"](value)
            content = [None if na else s for s, na in zip(text, missing, strict=True)]
        elif kind in ("double", "integer", "logical"):
            content = self.copy_vector(self.strip_attributes(value), kind)
        else:
            return "NULL", None, {}
        attribute_names = set(value.list_attrs())
        attributes = {
            n: self.from_r(value.do_slot(n)) for n in KEPT_ATTRIBUTES if n in attribute_names
        }
        if "row.names" in attribute_names:
            attributes["row.names"] = self.from_r(self.base["attr"](value, "row.names"))
        return kind, content, attributes

    def strip_attributes(self, value: Any) -> Any:
        """Drop a vector's attributes, so that no S3 method is dispatched on it."""
        return self.base["attributes<-"](value, self.rinterface.NULL)

    def copy_vector(self, value: Any, kind: str) -> np.ndarray:
        """Copy a vector without attributes out of R's memory."""
        dtype = np.float64 if kind == "double" else np.int32
        return np.array(value.memoryview() if len(value) else [], dtype=dtype)


def read_requests(requests: IO[bytes], queue: SimpleQueue, temporary_directory: str) -> None:
    """Queue requests. When the parent exits, kill the process group, even during a call."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            queue.put(pickle.load(requests))
    shutil.rmtree(temporary_directory, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def serve_requests(temporary_directory: str) -> None:
    """Serve requests until the parent process exits."""
    # R reads and prints on descriptors 0 and 1, so the protocol uses duplicates of them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    queue: SimpleQueue = SimpleQueue()
    threading.Thread(
        target=read_requests, args=(requests, queue, temporary_directory), daemon=True
    ).start()
    r = EmbeddedR()
    reply: tuple[str, Any] = ("ready", None)
    while True:
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        reply = r.call(*queue.get())


if __name__ == "__main__":
    try:
        serve_requests(sys.argv[1])
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # a normal exit would block on the reader thread's pipe lock
