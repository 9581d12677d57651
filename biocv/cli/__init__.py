"""The `biocv` command: read a file, call `tl`, write results."""

import gc
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace

from cyclopts import App, CycloptsError, Parameter

from biocv.cli import (
    _classifier_commands,
    _cluster_commands,
    _r_commands,
    _reference_commands,
    _replication_commands,
    _step_commands,
    _validation_commands,
)
from biocv.cli._input_digest import compute_input_digest
from biocv.cli._interrupts import track_interrupts
from biocv.cli._output_directory import NO_OUTPUT, OutputError
from biocv.core import InputError, SolverError, WorkerError
from r_bridge import RError

EXIT_INVALID_FLAGS, EXIT_ERROR, EXIT_INTERRUPTED = 1, 2, 130
GC_THRESHOLD = 200_000  # allocations; the default spends 0.5 s scanning the imported modules

app = App(
    name="biocv",
    help="Validate a clustering of cells or genes.",
    default_parameter=Parameter(negative_iterable=(), consume_multiple=True),
)
COMMANDS: dict[str, Callable[..., int | None]] = {
    "validate": _validation_commands.run_validate,
    "revalidate": _validation_commands.run_revalidate,
    "subtypes": _validation_commands.run_subtypes,
    "report": _validation_commands.run_report,
    "boundary": _cluster_commands.run_boundary,
    "merge": _cluster_commands.run_merge,
    "subcluster": _cluster_commands.run_subcluster,
    "cut-tree": _cluster_commands.run_cut_tree,
    "hierarchy": _cluster_commands.run_hierarchy,
    "markers": _cluster_commands.run_markers,
    "compare-embeddings": _replication_commands.run_compare_embeddings,
    "robustness": _replication_commands.run_robustness,
    "demo": _validation_commands.run_demo,
    "sweep": _step_commands.run_sweep,
    "silhouette": _step_commands.run_silhouette,
    "stability": _step_commands.run_stability,
    "consensus": _step_commands.run_consensus,
    "som": _step_commands.run_som,
    "compare": _reference_commands.run_compare,
    "annotate": _reference_commands.run_annotate,
    "preservation": _replication_commands.run_preservation,
    "compare-difference": _reference_commands.run_compare_difference,
    "vote": _classifier_commands.run_vote,
    "bounds": _classifier_commands.run_bounds,
    "diversity": _classifier_commands.run_diversity,
    "crosscheck": _r_commands.run_crosscheck,
    "export-r": _r_commands.run_export_r,
    "doctor": _r_commands.run_doctor,
}
for name, command in COMMANDS.items():
    app.command(command, name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    That is 1 if a check fails or a flag is invalid, 2 on an error, 3 if too few observations are
    trusted, and 130 on an interrupt.
    """
    if arguments is None:  # this process is the command's own
        gc.set_threshold(GC_THRESHOLD)
    try:
        with track_interrupts(signal.SIGINT):
            return _run_command(list(sys.argv[1:] if arguments is None else arguments))
    except CycloptsError:  # already printed
        return EXIT_INVALID_FLAGS
    except (InputError, SolverError, WorkerError, RError, OSError) as error:
        print(f"biocv: {error}", file=sys.stderr)
        if arguments is None and isinstance(error, OutputError):
            sys.stdout.flush()
            os._exit(EXIT_ERROR)  # HDF5 crashes at shutdown if it failed to close a file
    except MemoryError as error:
        print(f"biocv: Out of memory. {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception:  # Python's own status, 1, would report a disagreement with R
        traceback.print_exc()
    return EXIT_ERROR


def _run_command(tokens: list[str]) -> int:
    command, bound_arguments, _ = app.parse_args(tokens, exit_on_error=False)
    values = bound_arguments.arguments
    if "output" in bound_arguments.signature.parameters:
        output = values.pop("output", NO_OUTPUT)
        values["output"] = replace(
            output,
            command=shlex.join(["biocv", *(token for token in tokens if token != "--overwrite")]),
            input_digest=compute_input_digest(list(values.values())) if output.directory else "",
        )
    return command(*bound_arguments.args, **bound_arguments.kwargs) or 0
