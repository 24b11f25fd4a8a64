"""Checking and completing a job's options for Dataflow. Nothing here imports Beam."""

import argparse
import re
import sys
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.files import fingerprint
from cemat.pipeline.plan import JobPlan

# What docker/worker.Dockerfile installs, unless it is given other versions.
IMAGE_PYTHON, IMAGE_BEAM = "3.11", "2.78.0"
# Given anything less, Beam looks for a default bucket and creates it, even on a dry run.
_TEMP_LOCATION = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/[^\r\n]*")
_STOCK_IMAGE = re.compile(r"(^|/)apache/beam_python[\d.]+_sdk\b")
_INSTALLS = "--extra_package", "--requirements_file", "--setup_file"
_TAGGED_PYTHON = re.compile(r"py(?:thon)?-?3\.?(\d+)")
_TAGGED_BEAM = re.compile(r"(?:beam-?|_sdk:)(2\.\d+)(\.\d+)?")
# Each default is under the option's names. A core has 4 GB, and nothing large is put on the disk.
_DEFAULTS = {
    ("sdk_location",): "container",
    ("machine_type", "worker_machine_type"): "n2-standard-8",
    ("disk_size_gb",): "50",
    ("max_num_workers",): "32",
}
_NAMES = (
    *("project", "region", "temp_location", "dry_run", "job_name", "num_workers"),
    *("sdk_container_image", "worker_harness_container_image"),
    *(name for names in _DEFAULTS for name in names),
)


def parse_options(options: Sequence[str]) -> argparse.Namespace:
    """Read the options that cemat looks at. One that is not given is empty."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in _NAMES:
        parser.add_argument(f"--{name}", nargs="?", default="", const="")
    return parser.parse_known_args(options)[0]


def dataflow_options(plan: JobPlan, options: Sequence[str]) -> list[str]:
    """Return the options with cemat's defaults, or refuse what would fail only in the cloud."""
    parsed = parse_options(options)
    if not (parsed.project and parsed.region and _TEMP_LOCATION.fullmatch(parsed.temp_location)):
        raise CematError(
            "Dataflow needs its options after `--`: --project NAME --region NAME "
            "--temp_location gs://BUCKET/FOLDER --sdk_container_image IMAGE."
        )
    out = plan.job.workspace.out
    if not parsed.dry_run:
        check_reachable(plan)
    check_image(image := parsed.sdk_container_image or parsed.worker_harness_container_image)
    if _STOCK_IMAGE.search(image) and not any(option.startswith(_INSTALLS) for option in options):
        raise CematError(f"{image} has Beam alone. Build one from docker/worker.Dockerfile.")
    _check_libraries(needs_credentials=not (parsed.dry_run or "--no_auth" in options))
    # Dataflow runs one job of a name at a time, so this keeps a second job off the same output.
    defaults = _DEFAULTS | {("job_name",): f"cemat-{fingerprint(out)}"}
    if parsed.num_workers.isdigit():
        most = max(int(parsed.num_workers), int(defaults["max_num_workers",]))
        defaults["max_num_workers",] = str(most)
    missing = (names for names in defaults if not any(getattr(parsed, name) for name in names))
    return [*(f"--{names[0]}={defaults[names]}" for names in missing), *options]


def _check_libraries(needs_credentials: bool) -> None:
    """Refuse to go on without the `dataflow` extra. Beam would quietly drop the credentials."""
    credentials = ["google_auth_httplib2"] if needs_credentials else []
    # Looking for a module raises an error if its parent is missing, so parents come first.
    for module in ("google.cloud", "google.cloud.dataflow_v1beta3", *credentials):
        if not find_spec(module):
            raise CematError(f"This needs {module}. Install with: pip install 'cemat[dataflow]'")


def check_reachable(plan: JobPlan) -> None:
    """Refuse local paths, which Dataflow's workers would look for on their own disks."""
    folders = plan.job.workspace.out, plan.job.workspace.work
    paths = *folders, *(path for source in plan.sources for path in source.paths)
    if local := next((path for path in paths if not storage.is_url(path)), None):
        raise CematError(
            f"Dataflow's workers cannot reach {local}. Corpora, --out and --work must be URLs, "
            "such as gs://BUCKET/…; dictionaries, codes and models may stay here."
        )


def check_image(image: str) -> None:
    """Refuse a missing image, or one of another Python or Beam than this process's.

    An image is taken to have the Dockerfile's versions, unless its name says otherwise.
    """
    python, beam = "{}.{}".format(*sys.version_info), version("apache-beam")
    build = (
        f"docker build -f docker/worker.Dockerfile --build-arg PYTHON={python} --build-arg "
        f"BEAM={beam} -t REPOSITORY:py{python}-beam{beam} ."
    )
    if not image:
        raise CematError(
            "Dataflow's workers need an image that has cemat. Build and push one, and name it "
            f"with --sdk_container_image: {build}"
        )
    name = image.rpartition("/")[2]
    its_python = f"3.{tag[1]}" if (tag := _TAGGED_PYTHON.search(name)) else IMAGE_PYTHON
    its_beam = tag[1] + (tag[2] or ".0") if (tag := _TAGGED_BEAM.search(name)) else IMAGE_BEAM
    if (its_python, its_beam) != (python, beam):
        raise CematError(
            f"This is Python {python} with Beam {beam}, but the image {image} is taken to have "
            f"Python {its_python} with Beam {its_beam}, and its workers could not run the job. "
            f"Launch with those versions, or build an image whose tag names these: {build}"
        )
