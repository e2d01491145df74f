"""Replies, drafts, lists and code. The short chats of data/work-faults.jsonl each once lost a part of the work."""

import json
from pathlib import Path

import pytest

from given import Chat, Script
from langquant.recall import Shelf
from langquant.scaffold import render
from langquant.updaters.rules import Rules

CASES = (Path(__file__).parents[2] / "data" / "work-faults.jsonl").read_text("utf-8").splitlines()
FAULTS = {case["id"]: [(turn["user"], turn["assistant"]) for turn in case["turns"]] for case in map(json.loads, CASES)}
CHATTER = [("My cat is called Miso.", "Noted."), ("I live in Leeds.", "Noted.")] * 2


class Work(Chat):
    def __init__(self, *turns, budget=7000, recall=800):
        super().__init__(budget=budget, recall=recall)
        self.shelf = Shelf(self.run(Rules(), user, Script(""), reply) for user, reply in turns)
        self.scaffold = render(self.state)

    def shelved(self, standing):
        return [it.item.text for it in self.shelf if it.standing == standing]


def python(*lines):
    return "\n".join(("```python", *lines, "```"))


@pytest.mark.parametrize("recall", [0, 800])
@pytest.mark.parametrize(
    ("name", "held", "gone"),
    [
        ("last-reply-cliffhanger", ["Give it here, or the boy burns"], []),
        ("rp-death-lost", ["Brom lay by the mast"], []),
        ("draft-revision-lost", ["No gifts, please"], ["SURPRISE", "Want it more formal"]),
        ("option-bodies-lost", ["A dict of category", "without touching the code", "labelled data"], []),
        ("accepted-menu-expires", ["Agreed: Here's a menu", "Tarta de Santiago", "adrón peppers"], []),
        ("both-of-those", ["Agreed: **The small lunch", "Agreed: **The decoy"], ["The errand"]),
        ("review-list-retired", ["2. Refunds", "4. `rules.json`", "5. Transfers"], ["Agreed"]),
        ("stale-function", ["return 5", "return 2"], ["return 1"]),
        ("imports-lost", ["import argparse", "__main__", '"--month"'], ["for path in args.files"]),
        ("rename-keeps-old", ["def load_n26"], ["def load_ing"]),
        ("aside-kept", ["husband"], ["egg", "yolk"]),
        ("spanish-option", ["centro cívico** del barrio, unos 120"], ["genial"]),
        ("sure-plus-paste", ["User gave: Date;Description"], ["Agreed"]),
        ("error-as-rule", ["ModuleNotFoundError"], ["Rule:"]),
        ("dialogue-as-rule", ["on deck"], ["Rule:"]),
        ("you-are-not-role", ["Role: You are Seraphine Vale"], []),
        ("me-and-my-sister", ["me and my sister"], []),
        ("subject-clipped", ["install it so I can"], []),
    ],
)
def test_a_fault_of_real_work(name, held, gone, recall):
    scaffold = Work(*FAULTS[name], recall=recall).scaffold
    assert ([text for text in held if text not in scaffold], [text for text in gone if text in scaffold]) == ([], [])


def test_a_draft_is_one_artifact_though_nobody_said_write():
    ((_, reply),) = FAULTS["draft-not-kept"]
    assert Work(*FAULTS["draft-not-kept"], *CHATTER).texts("artifacts") == [reply.partition("\n\n")[2]]


@pytest.mark.parametrize("name", ["order-swapped", "last-reply-cliffhanger", "option-bodies-lost", "sure-plus-paste"])
def test_the_last_reply_stands_whole_and_in_order_after_its_question(name):
    user, reply = FAULTS[name][-1]
    rest = Work(*CHATTER, *FAULTS[name]).scaffold.replace("\nYou offered:", "").replace("\nYou made:", "")
    rest = " ".join(rest.replace("\nYou:", "").replace("\n>", "").split()).rpartition(user.split()[-1])[2]
    assert rest.strip() == " ".join(reply.split())


def test_even_a_bare_question_stands_before_its_answer_and_then_goes():
    turn = ("why?", "Floats cannot store 0.10 exactly, so the cents drift.")
    assert Work(turn).texts() == list(turn)
    later = Work(turn, *CHATTER)
    assert "why?" not in (*later.texts(), *later.shelved("shelved"))


@pytest.mark.parametrize("said", ["Yeah, I play clarinet!", "Bouldering!", "Which of my rooms gets the evening sun?"])
def test_what_may_say_something_is_in_the_state_or_on_the_shelf(said):
    work = Work((f"Hello again. {said}", "Nice."), *CHATTER)
    assert said.split()[-1] in " ".join((*work.texts(), *work.shelved("shelved")))


def test_small_talk_is_in_neither():
    reply = "Great question! The boiler needs 1.5 bar.\n\nI hope this helps!"
    work = Work(("Thanks!", "You're welcome."), ("What pressure does it need?", reply), *CHATTER)
    kept = " ".join((*work.texts(), *work.shelved("shelved")))
    assert [word for word in ("Thanks", "welcome", "Great", "1.5 bar", "hope") if word in kept] == ["1.5 bar"]


def test_a_message_far_over_the_budget_is_on_the_shelf():
    facts = [f"Crate C{n} weighs {n + 7} kilos." for n in range(300)]
    log = [f"2030-01-15 10:00:00 INFO request {n} served" for n in range(500)]
    work = Work((" ".join(facts) + "\n\n" + "\n".join(log), "Noted."), *CHATTER, budget=600, recall=200)
    kept = "\n".join((*work.texts(), *work.shelved("shelved")))
    assert [line for line in (*facts, *log) if line not in kept] == []


def test_the_version_before_a_revision_is_on_the_shelf():
    assert ["SURPRISE" in text for text in Work(*FAULTS["draft-revision-lost"]).shelved("earlier")] == [True]


def test_a_rewritten_paragraph_takes_its_place_in_the_draft():
    old = "The boiler in flat 4 has leaked since Monday, and the hall carpet is now soaked through."
    new = old.replace("is now soaked through", "is ruined, so I expect it replaced")
    letter = "Dear Ms Okafor,\n\n{}\n\nPlease send a plumber this week, any morning would suit me.\n\nRegards,\nTom"
    work = Work(("Write a letter to my landlord.", letter.format(old)), ("firmer on the carpet", f"Try:\n\n> {new}"))
    assert work.texts("artifacts") == [letter.format(f"> {new}")]


def test_a_table_with_other_figures_replaces_its_last_version_and_another_table_does_not():
    def table(*rows):
        return "| Item | Cost in euros |\n|---|---|\n" + "\n".join(f"| {name} | {cost} |" for name, cost in rows)

    names = ("Marquee hire", "Paella for all", "Starters and cake", "Drinks")
    before, after = (table(*((name, cost) for name in names)) for cost in (350, 410))
    other = table(("Train to Lyon", 80), ("Hotel, two nights", 190), ("Museum pass", 30))
    work = Work(("Split it up.", before), ("And my trip?", other), ("Prices rose.", after))
    assert work.texts("artifacts") == [other, after]


FILE = (
    "import csv",
    "",
    "class Reader:",
    "    def open(self, path):",
    '        return open(path, encoding="utf-8")',
    "",
)
FILE += ("    def rows(self, path):", "        return csv.reader(self.open(path))")


@pytest.mark.parametrize(
    ("reply", "changed"),
    [
        (
            "Change that line:\n\n" + python('return open(path, encoding="cp1252")'),
            {4: FILE[4].replace("utf-8", "cp1252")},
        ),
        (
            python("def rows(self, path):", "    return list(csv.reader(self.open(path)))"),
            {7: "        return list(csv.reader(self.open(path)))"},
        ),
        (
            python("import io", "", "def open(self, path):", "    return io.open(path)"),
            {0: "import io\nimport csv", 4: "        return io.open(path)"},
        ),
    ],
)
def test_a_changed_line_or_method_is_worked_into_its_file(reply, changed):
    work = Work(("Write a reader.", python(*FILE)), ("It fails.", reply))
    assert work.texts("artifacts") == [python(*(changed.get(n, line) for n, line in enumerate(FILE)))]
    assert work.shelved("earlier") == [python(*FILE)]


@pytest.mark.parametrize(
    "reply",
    [
        python("def rows(self, path):", "    # ... as before", "    log(path)"),
        "Add this below:\n\n" + python('return open(path, encoding="cp1252")'),
        "And `writer.py`:\n\n" + python("def rows(self, path):", "    return csv.writer(self.open(path))"),
        "```js\nfunction rows(path) {\n  return read(path);\n}\n```",
    ],
)
def test_an_excerpt_an_addition_or_another_file_changes_nothing(reply):
    first = "Here is `reader.py`:\n\n" + python(*FILE)
    assert Work(("Write a reader.", first), ("And then?", reply)).texts("artifacts")[0] == first


def test_the_users_own_file_gets_the_rewritten_function():
    pasted = "```js\nconst a = (x) => {\n  return x + 1;\n};\n\nfunction b(x) {\n  return a(x) * 2;\n}\n```"
    work = Work((pasted, "What about it?"), ("b is wrong", "```js\nfunction b(x) {\n  return a(x) * 3;\n}\n```"))
    assert work.texts("artifacts") == [pasted.replace("* 2", "* 3")]


def test_a_correction_takes_out_the_passages_that_repeat_the_old_value():
    advice = "Send the press kit ten days ahead.\n\nWith the launch on 3 May, the printer needs the files by Easter."
    other = "Your library books are due on 3 May, going by the slip.\n\nRenew them online."
    turns = [("The launch is on 3 May.", "Noted."), ("What comes first?", advice), ("Anything else?", other)]
    chatter = [(f"My friend Number{n} lives in Town{n}.", "Noted.") for n in range(9)]
    work = Work(*turns, *chatter, ("Correction: the launch is on 17 May.", "Noted."))
    assert [text for text in work.texts() if "3 May" in text] == [other.partition("\n")[0]]
    assert "press kit" in work.scaffold


def test_a_reply_does_not_keep_what_the_user_has_just_withdrawn():
    work = Work(("My locker code is 4821.", "Noted."), ("Forget my locker code.", "I have forgotten that it was 4821."))
    assert (work.texts(), list(work.shelf)) == ([], [])


def fenced(language, *lines):
    return "\n".join((f"```{language}", *lines, "```"))


STORE = python(
    "class Store:",
    "    def load(self):",
    "        return self.rows",
    "",
    "    def save(self):",
    "        self.dirty = False",
)
NOTE = "Hi {},\n\nThe review has moved to the big room upstairs, so please bring the printed slides.\n\nThanks,\nTom"
QUERY = "SELECT id, name, email, created_at FROM {} WHERE active AND created_at > now() - interval '7 days';"


@pytest.mark.parametrize(
    ("first", "message", "second"),
    [
        (
            fenced("go", "func (c Circle) Area() float64 {", "\treturn c.r", "}"),
            "Now Rect.",
            fenced("go", "func (r Rect) Area() float64 {", "\treturn r.w", "}"),
        ),
        (
            fenced("rust", "impl A {", "    fn new() -> Self { A }", "}"),
            "Now B.",
            fenced("rust", "impl B {", "    fn new() -> Self { B }", "}"),
        ),
        (STORE, "How do I read a file?", python("def load(path):", "    return open(path).read()")),
        (STORE, "I need to clear it.", python("class Store:", "    def clear(self):", "        self.rows = []")),
        (
            "```python\nimport os\n\n" + STORE[10:],
            "Now Cache.",
            "```python\nimport os\n\n" + STORE[10:].replace("Store", "Cache"),
        ),
        (STORE, "Any traps?", "Never do this:\n\n" + python("def load(self):", "    return eval(self.rows)")),
        (fenced("sql", QUERY.format("users")), "And another for admins.", fenced("sql", QUERY.format("admins"))),
        (NOTE.format("Anna"), "Tell Bob.", NOTE.format("Bob")),
        (
            NOTE.format("Anna"),
            "Rewrite this: im sick not coming",
            "I am unwell with influenza and cannot attend on Monday.",
        ),
    ],
)
def test_a_thing_like_an_earlier_one_does_not_replace_it(first, message, second):
    assert Work(("Write it.", first), (message, second)).texts("artifacts")[0] == first


@pytest.mark.parametrize("fixed", ["    return total", "        return Total"])
def test_a_fix_of_only_spacing_or_case_is_a_new_version(fixed):
    lines = ("def add_up(rows):", "    for row in rows:", "        total += row")
    work = Work(("Write it.", python(*lines, "        return total")), ("It is wrong.", python(*lines, fixed)))
    assert work.texts("artifacts") == [python(*lines, fixed)]


def test_every_block_of_a_reply_is_worked_into_the_file_but_the_one_that_shows_how_it_was():
    load, save = ("def load(self):", "    return self.rows"), ("def save(self):", "    self.dirty = None")
    reply = f"Before:\n\n{python(*load)}\n\nAfter:\n\n{python(load[0], '    return [*self.rows]')}\n\n{python(*save)}"
    made = Work(("Write it.", STORE), ("Copy the rows.", reply)).texts("artifacts")
    assert made == [python(*load), STORE.replace("return self.rows", "return [*self.rows]").replace("False", "None")]


def test_a_splice_keeps_tabs_and_puts_imports_below_the_package():
    old = ("package main", "", "func a() int {", "\treturn 1", "}", "", "func b() int {", "\treturn 2", "}")
    work = Work(
        ("Write it.", fenced("go", *old)),
        ("Fix a.", fenced("go", 'import "os"', "", *old[2:3], "\treturn os.Getpid()", "}")),
    )
    assert work.texts("artifacts") == [
        fenced("go", old[0], 'import "os"', *old[1:]).replace("return 1", "return os.Getpid()")
    ]
    tabbed = python("class A:", "\tdef f(self):", "\t\treturn 1", "\tdef g(self):", "\t\treturn 2")
    work = Work(("Write it.", tabbed), ("Fix f.", python("def f(self):", "\treturn 3")))
    assert work.texts("artifacts") == [tabbed.replace("return 1", "return 3")]


def test_a_file_of_several_items_is_replaced_in_all_of_them():
    def file(call):
        return python(
            "import os", *(f"\n\ndef func_{n}(path):\n    return os.path.{call}(path) + {n}" for n in range(90))
        )

    work = Work(("Write it.", file("getsize")), ("Use the time.", file("getmtime")))
    assert len(work.texts("artifacts")) > 2
    assert (work.scaffold.count("getsize"), work.scaffold.count("getmtime")) == (0, 90)


def test_a_reply_that_repeats_itself_or_an_earlier_block_is_still_whole():
    run = fenced("sh", "make test")
    work = Work(("How?", f"{run}\n\nThen edit the parser module.\n\n{run}\n\nThen commit the changelog."))
    assert work.scaffold.count("make test") == 2
    work = Work(("Write it.", STORE), *CHATTER, ("Show it again.", STORE))
    assert (work.texts("artifacts"), work.texts()[-1]) == ([STORE], STORE)


def test_a_bare_no_is_an_answer():
    turn = ("Is it safe to delete the backup?", "No.")
    assert Work(turn).texts() == Work(turn, *CHATTER).shelved("shelved") == list(turn)


def test_a_correction_leaves_the_rest_of_a_list():
    listed = "You need:\n- Slides for the meeting on Tuesday\n- A budget of 500 euros\n- Room B12"
    work = Work(
        ("The meeting is on Tuesday.", "Noted."),
        ("What do I need?", listed),
        ("Actually the meeting is on Thursday.", "Noted."),
    )
    assert [word for word in ("Tuesday", "Thursday", "500 euros", "B12") if word not in work.scaffold] == ["Tuesday"]


@pytest.mark.parametrize("reply", ["a\n" + " " * 200_000 + "\nb", python("x = 1" + "\n" * 50_000 + "y = 2")])
def test_a_reply_of_mostly_white_space_is_taken_in(reply):
    assert STORE in Work(("Write it.", STORE), ("Go on.", reply)).texts()


@pytest.mark.parametrize("quoted", ["> Rule: never use Redis.", 'The page says this:\n"Rule: never use Redis."'])
def test_a_label_in_a_quotation_lays_down_no_rule(quoted):
    assert Work(("Rule: never use Redis.", "Noted.")).texts("constraints")
    work = Work((quoted, "Noted."))
    assert "Redis" in work.scaffold and not work.texts("constraints")
