"""What every model back end takes and gives. A request is a plain value: one system text and one prompt."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from langquant.errors import LangQuantError
from langquant.tokens import Counter

if TYPE_CHECKING:
    from langquant.models.transport import Connection


class Endpoints(Struct, frozen=True, kw_only=True):
    """Where the servers are. This is never stored, so a shared store cannot direct anybody's requests."""

    ollama_url: str = "http://127.0.0.1:11434"
    base_url: str = ""
    api_key: str = ""
    #: Seconds that a server may stay silent. Reading a long prompt on a CPU takes minutes.
    timeout: float = 600.0

    def __post_init__(self) -> None:
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise LangQuantError(f"The timeout cannot be {self.timeout!r}.", "Give `timeout=` some seconds, or inf.")


class Request(Struct, frozen=True, kw_only=True):
    """Both texts have been through `promptable`; a back end sends them as they are."""

    system: str
    prompt: str
    max_tokens: int
    temperature: float
    seed: int | None = None
    schema: dict[str, Any] | None = None
    #: How many of the likeliest tokens to report at each position of the answer, up to 20. Zero asks for none.
    logprobs: int = 0
    #: False turns off the model's own penalties on repetition, which would spoil a quotation or a list of numbers.
    penalties: bool = True


class TokenChoice(Struct, frozen=True):
    """A generated token and the likeliest ones at its position, which may include it and may break the schema."""

    token: str
    logprob: float
    alternatives: tuple[tuple[str, float], ...] = ()


class Ending(Struct, frozen=True):
    """How an answer ended. `cut` means at `max_tokens` or the window's end; the counts are the server's own."""

    cut: bool = False
    prompt_tokens: int | None = None
    answer_tokens: int | None = None
    #: Empty unless the request asked for them and the server gives them. Reasoning is left out here too, but a code
    #: fence that llama.cpp strips from a structured answer is not.
    logprobs: tuple[TokenChoice, ...] = ()
    #: Whether some of `max_tokens` went on reasoning.
    reasoned: bool = False


class ModelInfo(Struct, frozen=True):
    #: The server and its version, such as "ollama 0.24.0".
    server: str
    #: What identifies the weights; empty if the server does not say.
    digest: str
    #: The window that calls really get: the one asked for, or less if the model or the server has less.
    window: int
    #: The longest window that the model was trained for; 0 if the server does not say.
    longest: int = 0


class Model(Protocol):
    """Every method raises `ModelError`, and nothing else, when the server fails. Its message quotes no answer."""

    def info(self) -> ModelInfo:
        """Reach the model, downloading and loading an embedded one, and describe it. Asked once, then remembered."""

    def counter(self) -> Counter | None:
        """The model's own tokenizer, where it can be had."""

    def route(self) -> tuple["Connection", str]:
        """The server, and its name for the model."""

    def wire(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The URL and the JSON body that `stream` sends for `request`."""

    def stream(self, request: Request) -> Generator[str | Ending]:
        """The answer in pieces, without any reasoning, and last its `Ending`. A stream that stops short raises."""

    def warms(self) -> bool:
        """Whether reading a scaffold ahead saves the next request any time."""

    def warm(self, request: Request) -> None:
        """Have the server read the system text of `request`, for a later request that starts the same."""

    def close(self) -> None: ...
