"""Running a session's turns again, with other settings, into new branches."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from langquant_cli import opening, out
from langquant_cli.options import Choices, Json, LayoutFlag, Place, Workers, switch

if TYPE_CHECKING:
    from langquant_replay.replaying.run import Replayed


def replay(
    place: Place,
    workers: Workers,
    updater: Annotated[
        list[str] | None, Option(metavar="NAME", help="The updater. Repeatable. Default: the session's.")
    ] = None,
    budget: Annotated[list[int] | None, Option(min=1, metavar="N", help="Repeatable. Default: the session's.")] = None,
    recall: Annotated[
        int | None, Option(min=0, metavar="N", help="The budget's tokens for recall. Default: the session's.")
    ] = None,
    state_model: Annotated[str | None, Option(metavar="NAME", help="The model that the updater asks.")] = None,
    start: Annotated[str, Option("--from", metavar="REV", help="Keep this version, and replay what follows.")] = "0",
    branch: Annotated[
        str | None, Option(metavar="NAME", help="The new branch; in a grid, the start of each name.")
    ] = None,
    regenerate: Annotated[bool, switch("--regenerate", help="Make the replies anew too.")] = False,
    model: Annotated[str | None, Option(metavar="NAME", help="The chat model, which --regenerate asks.")] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="Count with this Hugging Face tokenizer or tokenizer.json.")
    ] = None,
    layout: LayoutFlag = None,
    schema: Annotated[Path | None, Option(metavar="FILE.toml", help="List fields of your own.")] = None,
    temperature: Annotated[float | None, Option(min=0, max=2, metavar="T", help="The replies' temperature.")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The models' seed.")] = None,
    num_ctx: Annotated[int | None, Option(min=0, metavar="N", help="The window; 0 sizes it from the budget.")] = None,
    json: Json = False,
) -> None:
    """Run the stored turns again into a new branch. Several updaters or budgets end in a comparison."""
    from langquant_cli.commands.compare import show_comparison
    from langquant_replay.comparing.run import compare_versions
    from langquant_replay.replaying.run import Replay

    choices = Choices(
        model=model,
        state_model=state_model,
        tokenizer=tokenizer,
        layout=layout,
        schema=schema,
        temperature=temperature,
        seed=seed,
        num_ctx=num_ctx,
    ).given()
    archive = opening.archive_at(place)
    store, timeline = archive.store, archive.timeline(place.session)
    if model and not regenerate:
        out.notice("The replies stay as they were. With --regenerate, --model makes them anew.")
    try:
        with workers.executor() as executor:
            job = Replay(store, timeline, executor, start, regenerate)
            results = job.run(updater or [], budget or [], choices | {"recall": recall}, branch)
    except KeyboardInterrupt:
        out.notice("Interrupted. What is done is kept, and the same command resumes.")
        raise Exit(130) from None
    source = results[0].source
    original = timeline.head.branch if source == timeline.head.row.version else None
    revs = [original or str(source), *(result.branch for result in results)]
    comparison = compare_versions(store, timeline, revs) if len(results) > 1 else None
    if json:
        out.json({"replays": results, "comparison": comparison})
        return
    for result in results:
        out.say(_summary(result))
    if comparison:
        out.say()
        show_comparison(comparison)
    else:
        out.remark(
            f"`langquant compare {' '.join(revs)}` compares them; `langquant checkout {revs[1]}` goes on from there."
        )


def _summary(result: "Replayed") -> str:
    turns = out.counted(result.turns, "turn")
    if not result.new_turns:
        done = f"already finished, with {turns}"
    elif result.new_turns < result.turns:
        done = f"replayed the last {result.new_turns:,} of {turns}"
    else:
        done = f"replayed {turns}"
    troubles = {"failed update": result.failures, "stand-in": result.stand_ins, "skipped edit": result.skipped}
    counts = [out.counted(number, noun) for noun, number in troubles.items() if number]
    return f"{result.branch}: {', '.join([done, *counts])} (version {result.version})"
