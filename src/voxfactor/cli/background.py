from pathlib import Path
from typing import Annotated, Any

import typer

from voxfactor.choices import Method, Reduction
from voxfactor.cli.arguments import Jobs, Rate, Scheduler, Sources
from voxfactor.cli.output import printable
from voxfactor.errors import ModelFileError
from voxfactor.text import counted

app = typer.Typer(no_args_is_help=True, help="Train a background model on your own language and microphones.")

_KINDS = "The eigenspace's mixture: gmm-diag, gmm-full, mfa, mfa-shared-noise or mfa-shared-loadings"


@app.command()
def train(
    sources: Sources,
    out: Annotated[str, typer.Option(metavar="FILE", help="Where the model goes.")],
    method: Annotated[
        Method | None, typer.Option(metavar="KIND", help=f"{_KINDS}.  [default: mfa-shared-noise]")
    ] = None,
    components: Annotated[int | None, typer.Option(metavar="N", min=1, max=2048, help="[default: 64]")] = None,
    eigenvoices: Annotated[
        int | None, typer.Option(metavar="K", min=1, max=1000, help="[default: 200, or as many as the speakers allow]")
    ] = None,
    reduction: Annotated[Reduction | None, typer.Option(help="[default: total]", case_sensitive=False)] = None,
    augment: Annotated[bool, typer.Option(help="Add copies at other speeds and in other conditions.")] = True,
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
    rate: Rate = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn what voices are like from the speech of many people: hundreds, and not those whom you will enrol."""
    from voxfactor import Background, find_clips
    from voxfactor.training.background import Plan, train_background

    if not Path(out).absolute().parent.is_dir():
        raise ModelFileError("its folder does not exist", out)
    if Path(out).exists():
        try:
            Background.load(out)
        except ModelFileError as error:
            raise ModelFileError("exists and is not a background model, so it is left alone", out) from error
    given: dict[str, Any] = {"method": method, "n_components": components, "reduction": reduction}
    plan = Plan(n_voices=eigenvoices, augment=augment, seed=seed, **{key: each for key, each in given.items() if each})
    clips = find_clips(*sources, sample_rate=rate)
    model = train_background(clips, plan)
    model.save(out)
    source = f"{counted(model.provenance['speakers'], 'speaker')} ({model.provenance['seconds'] / 60:,.0f} min)"
    print(printable(f"Wrote {out}: {counted(model.space.n_voices, 'eigenvoice')} from {source}."))
