"""The flags that say where the work of `replay` and `eval` runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from langquant_cli import out
from langquant_cli.options import Servers

if TYPE_CHECKING:
    from langquant_replay.executor import Executor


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
        from langquant_replay.executor import Executor

        hosts = [Servers(host, self.base_url, self.timeout).endpoints for host in self.host or [""]]
        with out.progress() as progress, Executor(hosts, self.jobs, self.scheduler, progress) as executor:
            yield executor
