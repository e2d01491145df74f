"""The experiments, a sub-command each. The defaults suit a real model; the flags size a run down."""

import enum
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from langquant import LangQuantError
from langquant.settings import DEFAULT_MODEL, DEFAULT_STATE_MODEL
from langquant_cli.commands.experiment.run import Seed, Setup, conduct, require_research, show
from langquant_cli.options import Json, Place, Workers, flattened, switch

T = TypeVar("T")


class Unit(enum.StrEnum):
    FIELD = "field"
    ITEM = "item"
    TOKEN = "token"


Model = Annotated[str, Option(metavar="NAME", help="An Ollama name, openai:NAME, hf:OWNER/REPO or PATH.gguf.")]
StateModel = Annotated[str | None, Option(metavar="NAME", help="The model that an updater asks.")]
Budget = Annotated[int, Option(min=1, metavar="N", help="The most tokens that a memory may take.")]
Conversations = Annotated[int, Option(min=1, max=1000, metavar="N", help="How many conversations.")]
Questions = Annotated[int | None, Option(min=1, metavar="N", help="Ask a sample of N questions a conversation.")]
Temperature = Annotated[float, Option(min=0, max=2, metavar="T", help="The replies' temperature.")]
ReplyTokens = Annotated[int, Option(min=1, metavar="N", help="Cut each reply at N tokens.")]
Cases = Annotated[Path | None, Option(metavar="FILE", help="Cases as for `eval`, in place of the built-in scripts.")]
Turns = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N turns of each script.")]

_SIZES = ("qwen3.5:0.8b", "qwen3.5:2b", DEFAULT_STATE_MODEL, DEFAULT_MODEL)
_BUDGETS = (48, 64, 96, 128, 192, 256, 384, 512)
_LENGTHS = (100, 1000, 10_000)
_COMPARED = ("rules", "window")
_SCALED = ("learned", *_COMPARED)

experiment = typer.Typer(
    help="Run an experiment on any model: is language enough to hold the state?", no_args_is_help=True
)


def _command(function: Callable[..., None]) -> None:
    experiment.command()(flattened(function))


def _several(what: str, default: Sequence[object]) -> str:
    return f"{what} Repeatable. Default: {', '.join(map(str, default))}."


def _each(given: Sequence[T] | None, default: Sequence[T]) -> list[T]:
    return list(dict.fromkeys(given or default))


Updaters = Annotated[list[str] | None, Option(metavar="NAME", help=_several("An updater or control.", _COMPARED))]


@_command
def continuity(
    setup: Setup,
    workers: Workers,
    model: Model = DEFAULT_MODEL,
    state_model: StateModel = None,
    updater: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An updater, or the control window or transcript. Repeatable. Default: all eight."),
    ] = None,
    budget: Budget = 500,
    conversations: Conversations = 15,
    temperature: Temperature = 0.7,
    reply_tokens: ReplyTokens = 256,
    scripted_replies: Annotated[
        bool, switch("--scripted-replies", help="Ask the model only at the probes: a quarter of the calls.")
    ] = False,
) -> None:
    """Probe 20-turn conversations under each kind of memory, against one key."""
    require_research()
    from langquant_replay.experiments import continuity

    design = continuity.Design(
        model=model,
        state_model=state_model,
        conditions=_each(updater, continuity.CONDITIONS),
        budget=budget,
        conversations=conversations,
        temperature=temperature,
        reply_tokens=reply_tokens,
        scripted_replies=scripted_replies,
    )
    conduct("continuity", setup, workers, lambda run: continuity.run(run, design))


@_command
def scale(
    setup: Setup,
    workers: Workers,
    updater: Annotated[
        list[str] | None, Option(metavar="NAME", help=_several("An updater or control.", _SCALED))
    ] = None,
    state_model: StateModel = None,
    budget: Budget = 1000,
    turns: Annotated[list[int] | None, Option(min=1, metavar="N", help=_several("A length.", _LENGTHS))] = None,
    conversations: Conversations = 5,
) -> None:
    """Grow conversations under a hard budget: size by turn, and fidelity by the fact's age."""
    require_research()
    from langquant_replay.experiments import scale

    design = scale.Design(
        conditions=_each(updater, _SCALED),
        state_model=state_model,
        budget=budget,
        turns=sorted(_each(turns, _LENGTHS)),
        conversations=conversations,
    )
    conduct("scale", setup, workers, lambda run: scale.run(run, design))


@_command
def minimum(
    setup: Setup,
    workers: Workers,
    model: Model = DEFAULT_MODEL,
    state_model: StateModel = None,
    updater: Updaters = None,
    budget: Annotated[list[int] | None, Option(min=1, metavar="N", help=_several("A budget.", _BUDGETS))] = None,
    conversations: Conversations = 15,
    questions: Questions = None,
    cases: Cases = None,
) -> None:
    """Shrink the budget, and find where fidelity and answers give way."""
    require_research()
    from langquant_replay.experiments import minimum, scripts

    design = minimum.Design(
        model=model,
        state_model=state_model,
        conditions=_each(updater, _COMPARED),
        budgets=sorted(_each(budget, _BUDGETS)),
        questions=questions,
    )
    chosen = scripts.cases(cases, conversations, setup.seed)
    conduct("minimum", setup, workers, lambda run: minimum.run(run, design, chosen))


@_command
def ablation(
    setup: Setup,
    workers: Workers,
    model: Model = DEFAULT_MODEL,
    state_model: StateModel = None,
    updater: Annotated[str, Option(metavar="NAME", help="The updater that builds the state.")] = "rules",
    unit: Annotated[list[Unit] | None, Option(help=_several("What to remove.", list(Unit)))] = None,
    budget: Budget = 300,
    conversations: Conversations = 6,
    questions: Questions = 4,
    reply_tokens: ReplyTokens = 32,
    turns: Turns = None,
    cases: Cases = None,
) -> None:
    """Remove each field, item or token of a scaffold, and map what it does to the answers."""
    require_research()
    from langquant_replay.experiments import ablation, scripts

    design = ablation.Design(
        model=model,
        state_model=state_model,
        updater=updater,
        budget=budget,
        units=[it.value for it in _each(unit, list(Unit))],
        questions=questions,
        reply_tokens=reply_tokens,
    )
    chosen = scripts.cases(cases, conversations, setup.seed, turns)
    conduct("ablation", setup, workers, lambda run: ablation.run(run, design, chosen))


@_command
def transfer(
    setup: Setup,
    workers: Workers,
    model: Annotated[list[str] | None, Option(metavar="NAME", help=_several("A model.", _SIZES))] = None,
    updater: Annotated[str, Option(metavar="NAME", help="The updater through which a model builds.")] = "generate",
    budget: Budget = 500,
    conversations: Conversations = 15,
    questions: Questions = None,
    turns: Turns = None,
    cases: Cases = None,
) -> None:
    """Build states with each model, and have each model answer from all of them."""
    require_research()
    from langquant_replay.experiments import scripts, transfer

    design = transfer.Design(models=_each(model, _SIZES), updater=updater, budget=budget, questions=questions)
    chosen = scripts.cases(cases, conversations, setup.seed, turns)
    conduct("transfer", setup, workers, lambda run: transfer.run(run, design, chosen))


@_command
def information(
    setup: Setup,
    workers: Workers,
    model: Model = DEFAULT_MODEL,
    state_model: StateModel = None,
    updater: Updaters = None,
    budget: Budget = 300,
    turns: Annotated[int, Option(min=1, max=1000, metavar="N", help="The length of a conversation.")] = 60,
    conversations: Conversations = 5,
    questions: Questions = None,
    temperature: Temperature = 0.7,
    reply_tokens: ReplyTokens = 64,
) -> None:
    """Measure entropy and information flow against permutation nulls, and test the state against the transcript."""
    require_research()
    from langquant_replay.experiments import information

    design = information.Design(
        model=model,
        state_model=state_model,
        conditions=_each(updater, _COMPARED),
        budget=budget,
        turns=turns,
        conversations=conversations,
        questions=questions,
        temperature=temperature,
        reply_tokens=reply_tokens,
    )
    conduct("information", setup, workers, lambda run: information.run(run, design))


@_command
def amplification(
    setup: Setup,
    workers: Workers,
    model: Annotated[list[str] | None, Option(metavar="NAME", help=_several("A model.", _SIZES))] = None,
    tasks: Annotated[int | None, Option(min=1, max=12, metavar="N", help="Only the first N of the 12 tasks.")] = None,
    runs: Annotated[int, Option(min=1, max=1000, metavar="N", help="How often each task is set.")] = 3,
    temperature: Temperature = 0.7,
    reply_tokens: ReplyTokens = 512,
) -> None:
    """Set single tasks under five framings, and weigh the framing against the model's size."""
    require_research()
    from langquant_replay.experiments import amplification

    design = amplification.Design(
        models=_each(model, _SIZES), tasks=tasks, runs=runs, temperature=temperature, reply_tokens=reply_tokens
    )
    conduct("amplification", setup, workers, lambda run: amplification.run(run, design))


@_command
def recorded(
    place: Place,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Turns or trials that the original LangQuant recorded.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the plot here.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Analyse a recorded run or, without FILE, a stored session. No model is asked."""
    require_research()
    from langquant_cli import opening
    from langquant_replay.experiments import recorded

    if plot and plot.suffix.lower() != ".png":
        raise LangQuantError(f"The plot cannot go to {plot}.", "Give --plot a file that ends in .png.")
    if file and place.session:
        raise LangQuantError("A file and a session were both named.", "Leave out one of them.")
    if file:
        findings = recorded.analyse_file(file, seed)
    else:
        archive = opening.archive_at(place)
        findings = recorded.analyse_session(archive.timeline(place.session), archive.store.transcript, seed)
    show(findings, plot, {"seed": seed} if json else None)
