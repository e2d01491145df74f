"""The groups of flags that commands share. A command takes a group as one parameter, and `flattened` spreads it."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from langquant_cli import out

if TYPE_CHECKING:
    from langquant.models.equipment import Endpoints, Equipment
    from langquant_replay.running.executor import Executor

#: A flag that takes no value. Typer's help would show `<bool>` after it, as if it did.
switch = functools.partial(Option, metavar="")

Json = Annotated[bool, switch("--json", help="Print JSON.")]
LayoutFlag = Annotated[Literal["journal", "sections"] | None, Option(help="How the state is shown.")]
Folder = Annotated[
    str | None,
    Option(envvar="LANGQUANT_STORE", metavar="DIR", help="The store's folder. Default: in your data folder."),
]


@dataclass
class Place:
    store: Folder = None
    session: Annotated[str | None, Option("--session", "-s", metavar="NAME", help="The session.")] = None

    @property
    def path(self) -> Path:
        if self.store:
            return Path(self.store)
        import platformdirs

        return platformdirs.user_data_path("langquant", appauthor=False) / "store"


@dataclass
class Servers:
    host: Annotated[str, Option(envvar="OLLAMA_HOST", metavar="URL", help="Where Ollama is.")] = ""
    base_url: Annotated[
        str, Option(envvar="LANGQUANT_BASE_URL", metavar="URL", help="The server of openai:NAME models, up to /v1.")
    ] = ""
    timeout: Annotated[float, Option(min=0.001, metavar="SECONDS", help="How long a server may stay silent.")] = 600.0

    @property
    def endpoints(self) -> "Endpoints":
        from langquant.models.equipment import Endpoints

        # Not OPENAI_API_KEY: that is one company's secret, and must not go to whichever server is named here.
        key = os.environ.get("LANGQUANT_API_KEY", "")
        return Endpoints(ollama_url=self.host, base_url=self.base_url, api_key=key, timeout=self.timeout)

    def equipment(self, progress: out.Progress | None) -> "Equipment":
        from langquant.models.equipment import Equipment

        return Equipment(self.endpoints, progress)


@dataclass
class Choices:
    """A session's settings. One that is not given stays as the session remembers it."""

    model: Annotated[
        str | None,
        Option(metavar="NAME", help="The chat model: an Ollama name, openai:NAME, hf:OWNER/REPO or PATH.gguf."),
    ] = None
    state_model: Annotated[str | None, Option(metavar="NAME", help="The model that the updater asks.")] = None
    updater: Annotated[
        str | None,
        Option(
            metavar="NAME", help="learned, select, rules, generate, generate-contrastive, summary, none or a plug-in."
        ),
    ] = None
    budget: Annotated[
        int | None, Option(min=1, metavar="N", help="The most tokens that the state and recalled items may take.")
    ] = None
    recall: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="Tokens of the budget for recalled items, up to half; 0 is off. Default: a third, 800 at most.",
        ),
    ] = None
    layout: Annotated[Literal["journal", "sections"] | None, Option(help="How the state is shown to the model.")] = None
    schema: Annotated[Path | None, Option(metavar="FILE.toml", help="List fields of your own.")] = None
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="Count with this Hugging Face tokenizer or tokenizer.json.")
    ] = None
    temperature: Annotated[float | None, Option(min=0, max=2, metavar="T", help="The replies' temperature.")] = None
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The models' seed.")] = None
    num_ctx: Annotated[int | None, Option(min=0, metavar="N", help="The window; 0 sizes it from the budget.")] = None
    embedded: Annotated[
        bool, switch("--embedded", help="Run SmolLM2-1.7B in this process, with a budget of 1,500.")
    ] = False

    def given(self) -> dict[str, Any]:
        """By the names of `Settings`."""
        from langquant.settings import EMBEDDED, read_schema

        given = {name: value for name, value in vars(self).items() if value is not None}
        if schema := given.pop("schema", None):
            given["fields"] = read_schema(schema)
        return (EMBEDDED if given.pop("embedded") else {}) | given


@dataclass
class Workers:
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="Run in this many local processes.")] = 1
    host: Annotated[
        list[str] | None,
        Option(envvar="OLLAMA_HOST", metavar="URL", help="Where Ollama is. Repeat it to share the work among hosts."),
    ] = None
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")] = ""
    base_url: Annotated[
        str, Option(envvar="LANGQUANT_BASE_URL", metavar="URL", help="The server of openai:NAME models, up to /v1.")
    ] = ""
    timeout: Annotated[float, Option(min=0.001, metavar="SECONDS", help="How long a server may stay silent.")] = 600.0

    @contextmanager
    def executor(self) -> Iterator["Executor"]:
        """With its progress shown until the block ends."""
        from langquant_replay.running.executor import Executor

        hosts = [Servers(host, self.base_url, self.timeout).endpoints for host in self.host or [""]]
        with out.progress() as progress, Executor(hosts, self.jobs, self.scheduler, progress) as executor:
            yield executor


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with each dataclass parameter replaced by that class's fields, which Typer then makes flags of."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [p for name, p in own.items() if name not in groups] + [p for ps in members.values() for p in ps.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {name: group(**{key: values.pop(key) for key in members[name]}) for name, group in groups.items()}
        command(**built, **values)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run
