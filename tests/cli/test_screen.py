"""What a streamed reply leaves on the screen, by a terminal emulator."""

import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.syntax import Syntax

from emulator import Terminal
from langquant_cli import out
from langquant_cli.chat.screen import Frames, show_markdown

PARTS = [
    "# Plan",
    "Some **bold** words, and enough of them to fill more than one line.",
    "---",
    "```\nx = 1\n\n\ty = 2\n```",
    "```",
    "~~~\n" + "row\n" * 12 + "~~~",
    "1. One\n2. Two\n   - deep\n     - deeper",
    "- item\n  ```\n  run\n  ```",
    "| Name | Cost |\n|---|--:|\n| Supercalifragilistic | 1234567 |",
    "| a | b | c | d | e | f | g |\n|-|-|-|-|-|-|-|\n| 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 |",
    "> quoted\n> > twice",
    "東京の天気は晴れです 🎉 안녕하세요",
    "![a chart](https://example.org/chart.png) and [a link](https://example.org 'its title')",
    "[1]: https://example.org/source",
    "    indented",
]


@pytest.fixture(autouse=True)
def _xterm(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")


def streamed(text, step, columns=80, rows=24, believed=None):
    terminal = Terminal(columns, rows)
    terminal.write("above\n")
    frames = Frames(Console(file=terminal, width=believed or columns, height=rows))
    for end in range(0, len(text), step):
        terminal.write(frames.next(text[:end]))
    terminal.write(frames.last(text) + "below")
    assert not terminal.screen.cursor.hidden
    first, *lines, last = terminal.lines
    assert (first, last) == ("above", "below")
    return lines


def test_markdown_is_laid_out_and_text_stays_text():
    text = "## Plan\n\nUse <div> and\n**more**.\n\n1. One\n\n2. Two\n\n```py\nx = 1\n\ny = 2\n```\n\nEnd \x1b[2J."
    expected = ["Plan", "Use <div> and", "more.", " 1 One", " 2 Two", " x = 1", " y = 2", "End ␛[2J."]
    assert streamed(text, 1) == expected


@given(
    st.lists(st.tuples(st.sampled_from(PARTS), st.sampled_from(["\n", "\n\n", "\r\n"])), min_size=1, max_size=4),
    st.integers(9, 40),
    st.sampled_from([(8, 3), (20, 6), (60, 10)]),
)
def test_the_screen_ends_the_same_however_the_reply_is_cut_and_has_all_of_it(parts, step, size):
    text = "".join(part + gap for part, gap in parts)
    lines = streamed(text, step, *size)
    assert lines == streamed(text, len(text), *size)
    assert not Counter(filter(str.isalnum, text)) - Counter("".join(lines))


def test_a_list_keeps_its_numbers():
    assert streamed("3. Bronze\n2. Silver\n1. Gold", 4) == ["3. Bronze", "2. Silver", "1. Gold"]


def test_lines_that_are_wider_than_they_were_taken_to_be_leave_nothing_behind():
    text = "word " * 30
    assert streamed(text, 7, 20, believed=24) == streamed(text, len(text), 20, believed=24)


def test_a_dumb_terminal_gets_no_escapes(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    frames = Frames(Console(file=Terminal()))
    assert frames.next("") + frames.next("**One**\n\nTwo\n") + frames.last("**One**\n\nTwo\n") == "One\n\nTwo\n"


class Watched(Terminal):
    def __init__(self):
        super().__init__()
        self._written = threading.Condition()

    def write(self, text):
        with self._written:
            self._written.notify_all()
            return super().write(text)

    def wait_for(self, text):
        with self._written:
            assert self._written.wait_for(lambda: text in "".join(self.lines), 60)


def test_a_frame_that_falls_due_while_code_is_highlighted_erases_nothing_else(monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := Watched())
    highlight = Syntax.highlight

    def slowly(*arguments):
        if threading.current_thread() is threading.main_thread():
            terminal.wait_for("Done")
        return highlight(*arguments)

    def pieces():
        yield "```py\nx = 1\ny = 2\n```\n"
        terminal.wait_for("y = 2")
        monkeypatch.setattr(Syntax, "highlight", slowly)
        yield "Done.\n"

    terminal.write("1\n2\n3\n4\n")
    show_markdown(pieces())
    assert terminal.lines == ["1", "2", "3", "4", " x = 1", " y = 2", "Done."]


def test_a_reply_that_is_stopped_stays_on_the_screen(monkeypatch):
    def pieces():
        yield "One\n\n```\nhalf"
        raise KeyboardInterrupt

    monkeypatch.setattr("sys.stdout", terminal := Terminal())
    with pytest.raises(KeyboardInterrupt):
        show_markdown(pieces())
    assert (terminal.lines, terminal.screen.cursor.hidden) == (["One", " half"], False)


def test_progress_bars_leave_the_screen_when_their_last_job_is_done(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with out.progress() as progress:
        progress("pulling manifest", 0, None)
        progress("Importing", 1, 2)
        progress("Indexing the shelf", 300, 300)
        assert terminal.screen.cursor.hidden
        progress("Importing", 2, 2)
        assert (terminal.lines, terminal.screen.cursor.hidden) == ([], False)
        progress("Reading the tokenizer", 0, 1)
        assert "Reading the tokenizer" in terminal.lines[0]
        progress("Reading the tokenizer", 1, 1)
        assert (terminal.lines, terminal.screen.cursor.hidden) == ([], False)
