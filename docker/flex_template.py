"""The Flex Template's program: `cemat prepare`, with the options of Dataflow's launcher.

The launcher adds `--template_location`, so Beam only describes the job. Dataflow starts it once
this program has exited.
"""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import make_app, run
from cemat.cli.prepare import prepare
from cemat.common import storage

app = make_app()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def launch(
    context: typer.Context,
    recipe: Annotated[str, typer.Option(help="A URL, or a path in the image.")],
    out: Annotated[str, typer.Option(help="The folder for the shards.")],
    work: Annotated[str | None, typer.Option(help="The work folder.")] = None,
) -> None:
    """Describe a recipe's job to Dataflow. All other options go to Beam."""
    # Of two images, Beam takes the later, which is the user's.
    options = [f"--sdk_container_image={os.environ.get('CEMAT_WORKER_IMAGE', '')}", *context.args]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(recipe)
        if storage.is_url(recipe):
            (path := Path(folder, "recipe.yaml")).write_bytes(storage.read_bytes(recipe))
        prepare(path, out, options, work, runner="dataflow", detach=True)


def main() -> None:
    """Run the template's program."""
    run(app, "flex_template.py")


if __name__ == "__main__":
    main()
