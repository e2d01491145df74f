"""History against a plain model of it, and what `log`, `diff` and `blame` say."""

import shutil
import tempfile

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from langquant import LangQuantError, LangQuantSession
from langquant.events import fold
from langquant.session.codec import event_of, state_at
from langquant.state import State
from langquant_store import records
from support import LITERAL

WORDS = st.sampled_from(["ash", "beech", "cedar", "elm", "fir"])


class History(RuleBasedStateMachine):
    """The model: a dict of versions, each with its parent, facts and messages; a dict of branches; and a head."""

    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr(records, "SNAPSHOT_EVERY", 3)
        self.folder = tempfile.mkdtemp()
        self.session = LangQuantSession(store=self.folder, session="s", updater=LITERAL)
        self.versions = {0: (None, [], [])}
        self.scaffolds = {0: self.session.show()}
        self.branches, self.branch, self.head = {"main": 0}, "main", 0

    def commit(self, facts, message=None):
        said = self.versions[self.head][2] + ([message] if message else [])
        self.versions[len(self.versions)] = (self.head, facts, said)
        self.head = len(self.versions) - 1
        self.branch = self.branch or next(name for n in range(2, 99) if (name := f"branch-{n}") not in self.branches)
        self.branches[self.branch] = self.head
        self.scaffolds[self.head] = self.session.show_state()

    @property
    def facts(self):
        return self.versions[self.head][1]

    @property
    def unpinned(self):
        return [item.text for item in self.session._conversation.state.items if not item.pinned]

    @rule(word=WORDS)
    def turn(self, word):
        held = word in self.facts
        self.session.observe(message := f"-{word}" if held else f"+{word}", "Noted.")
        self.commit(self.without(word) if held else [*self.facts, word], message)

    def without(self, word):
        """An updater cannot take a pinned item away."""
        pinned = {life.text for life in self.session.blame() if life.pinned}
        return [fact for fact in self.facts if fact != word or fact in pinned]

    @precondition(lambda self: self.unpinned)
    @rule()
    def replacing_turn(self):
        old, new = self.unpinned[0], f"oak{len(self.versions)}"
        self.session.observe(message := f"{old}>{new}", "Noted.")
        self.commit([*self.without(old), new], message)

    @rule(word=WORDS)
    def edit(self, word):
        if self.session.add("facts", word):
            self.commit([*self.facts, word])

    @precondition(lambda self: self.facts)
    @rule()
    def pin_or_unpin(self):
        first = self.session.blame()[0]
        (self.session.unpin if first.pinned else self.session.pin)(first.id)
        self.commit(self.facts)

    @precondition(lambda self: self.head)
    @rule()
    def undo(self):
        self.session.undo()
        self.head = self.versions[self.head][0]
        if self.branch:
            self.branches[self.branch] = self.head

    @rule(data=st.data())
    def checkout(self, data):
        rev = data.draw(st.sampled_from([*self.versions, *self.branches]))
        self.session.checkout(rev)
        self.head = self.branches.get(rev, rev)
        there = [name for name, tip in self.branches.items() if tip == self.head]
        self.branch = next((name for name in (rev, self.branch, *there) if name in there), None)

    @rule()
    def new_branch(self):
        self.branch = f"b{len(self.branches)}"
        self.session.branch(self.branch)
        self.branches[self.branch] = self.head

    @rule()
    def reopen(self):
        self.session = LangQuantSession(store=self.folder, session="s")

    def attached(self):
        """Lets a run of reads share one attachment of the state file, which costs more than a read does."""
        return self.session._conversation.store.atomic()

    @invariant()
    def agrees_with_the_model(self):
        with self.attached():
            assert self.session.branch() == self.branches
            assert self.session.state.facts == self.facts
            assert [message["content"] for message in self.session.transcript[::2]] == self.versions[self.head][2]

    def teardown(self):
        try:
            with self.attached():
                self.every_version_loads_unchanged()
        finally:
            self.patch.undo()
            shutil.rmtree(self.folder)

    def every_version_loads_unchanged(self):
        timeline = self.session._conversation.timeline
        every = " UNION ALL ".join(f"SELECT {v} AS v, * FROM state_at('s', {v})" for v in list(self.versions)[-8:])
        in_sql = self.session.sql(f"FROM ({every}) ORDER BY id")
        for version, (_, facts, _) in self.versions.items():
            row = timeline.resolve(version)
            whole = fold(State(), map(event_of, timeline.log.line(row)))
            assert state_at(timeline.log, row) == whole == timeline.state_at(row)
            assert [item.text for item in whole.items] == facts
            assert self.session.show(version) == self.scaffolds[version]
            assert len(timeline.log.since_snapshot(row)[1]) <= 3
            if version >= len(self.versions) - 8:
                found = [(r["id"], r["field"], r["text"], r["pinned"]) for r in in_sql if r["v"] == version]
                assert found == [(item.id, item.field, item.text, item.pinned) for item in whole.items]
        assert self.session.verify().ok


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=8, stateful_step_count=25, phases=[Phase.generate])


@pytest.fixture
def session():
    session = LangQuantSession(updater=LITERAL)
    for message in ("+Launch on 3 May\n+Green logo", "Launch on 3 May>Launch on 10 May", "-Green logo"):
        session.observe(message, "")
    session.add("goal", "Ship")
    session.observe("Launch on 10 May>Launch on 17 May", "")
    return session


@pytest.mark.parametrize(
    ("rev", "version"), [(2, 2), ("2", 2), ("HEAD", 5), ("main~", 4), ("HEAD~2~1", 2), ("turn:3", 3), ("turn:4~1", 4)]
)
def test_forms_of_rev(session, rev, version):
    session.checkout(rev)
    assert session.log(1)[0].version == version


@pytest.mark.parametrize("rev", [99, -1, "", "nope", "HEAD~9", "turn:9", "9" * 40, "\ud800"])
def test_a_wrong_rev_says_what_one_is(session, rev):
    with pytest.raises(LangQuantError, match="A REV is"):
        session.show(rev)


def test_diff_follows_a_chain_of_replacements(session):
    assert [(c.op, c.old_text, c.text) for c in session.diff(1)] == [
        ("add", None, "Ship"),
        ("replace", "Launch on 3 May", "Launch on 17 May"),
        ("remove", None, "Green logo"),
    ]


def test_diff_does_not_confuse_the_ids_of_two_branches(session):
    session.observe("+Ours", "")
    session.checkout("HEAD~")
    session.observe("+Theirs", "")
    assert [(c.op, c.text) for c in session.diff("main", "branch-2")] == [("add", "Theirs"), ("remove", "Ours")]


def test_blame_says_why_it_believes_and_why_it_forgot(session):
    lives = [(it.text, it.turn, it.replaces, it.reason, it.removed_turn) for it in session.blame("LAUNCH")]
    assert lives == [
        ("Launch on 3 May", 1, None, "replaced", 2),
        ("Launch on 10 May", 2, "Launch on 3 May", "replaced", 4),
        ("Launch on 17 May", 4, "Launch on 10 May", None, None),
    ]
    assert [(it.reason, it.speaker, it.updater) for it in session.blame("logo")] == [("retired", "user", LITERAL)]
    session.approx_token_budget = session.log(1)[0].tokens - 1
    assert session.blame("17 May")[0].reason == "evicted"


@pytest.mark.parametrize("name", ["12", "HEAD", "a b", "a~1", "turn:1", "", "main"])
def test_names_that_no_branch_may_have(session, name):
    with pytest.raises(LangQuantError):
        session.branch(name)
    assert session.branch() == {"main": 5}
