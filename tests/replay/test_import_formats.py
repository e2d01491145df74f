"""What is read from each kind of export, and what is said of a file that cannot be read."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest

from langquant.errors import LangQuantError
from langquant_replay.importing import export, files

EXPORTS = Path(__file__).parents[1] / "data" / "exports"
TRIP = [
    ("The ferry leaves at 09:40.", "Noted: be at the pier by 09:20."),
    ("We take the night train instead.", "The night train it is."),
]
AGENT = (0, "role", "You are a travel agent.")
TOOL, BRANCHES, MEDIA = "tool calls without a result", "messages on other branches", "images, audio and files"
#: By fixture: its format, its instructions, and what is skipped.
EXPECTED = {
    "chatgpt.json": (
        "ChatGPT",
        [(0, "constraints", "Use metric units."), (0, "facts", "I live in Tromsø.")],
        {BRANCHES: 2, MEDIA: 1, "reasoning": 1, "hidden messages": 1, "empty messages": 1},
    ),
    "claude.json": ("Claude", [], {BRANCHES: 2, MEDIA: 1, "reasoning": 1, "content of other kinds": 2}),
    "openwebui.json": ("Open WebUI", [AGENT], {BRANCHES: 1, TOOL: 1, "reasoning": 2}),
    "openai.jsonl": (
        "OpenAI messages",
        [AGENT, (1, "role", "Quote prices in euros.")],
        {MEDIA: 1, "reasoning": 1},
    ),
    "sharegpt.json": ("ShareGPT", [AGENT], {"web page markup in messages": 2}),
    "sillytavern.jsonl": (
        "SillyTavern",
        [(0, "constraints", "Use metric units.")],
        {BRANCHES: 1, MEDIA: 1, "reasoning": 1, "hidden messages": 1},
    ),
}
RESULTS = {
    "chatgpt.json": "web(Bodø): Timetable\nGate 4",
    "openai.jsonl": 'timetable({Bodø): {"gate": 4}',
    "sharegpt.json": "tool(Bodø): Gate 4",
}
HELLO = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]


@pytest.fixture
def saved(tmp_path):
    def save(value, name="chat.json"):
        (tmp_path / name).write_bytes(value if isinstance(value, bytes) else json.dumps(value).encode())
        return tmp_path / name

    return save


def fixture(name):
    return json.loads((EXPORTS / name).read_text())


def said(path, wanted=None):
    return [(turn.exchange.user, turn.exchange.assistant) for turn in export.pick(path, wanted).read().turns]


def refusal(path, wanted=None):
    with pytest.raises(LangQuantError) as raised:
        said(path, wanted)
    return str(raised.value)


def untidy(data):
    data = re.sub(rb'("(?:role|from|sender)": )("\w+")', lambda found: found[1] + found[2].upper(), data)
    return b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n \r\n")


@pytest.mark.parametrize("saving", [bytes, untidy])
@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_gives_the_active_branch_and_counts_the_rest(name, saving, saved):
    path = saved(saving((EXPORTS / name).read_bytes()), "no-telling.txt")
    found = export.pick(path, None)
    chat = found.read()
    assert said(path) == TRIP
    assert [turn.exchange.tool for turn in chat.turns] == [RESULTS.get(name, 'timetable({"port": "Bodø"}): Gate 4'), ""]
    assert (found.format, [(it.turn, it.field, it.text) for it in chat.instructions], chat.skipped) == EXPECTED[name]


@pytest.mark.parametrize(
    "value",
    [
        HELLO,
        [HELLO],
        {"messages": HELLO},
        [{"messages": HELLO}],
        {"conversations": HELLO},
        {"conversations": [{"messages": HELLO}]},
        {"conversations": [{"from": "human", "value": "Hello"}, {"from": "bard", "value": "Hi"}]},
        {"chat": {"messages": HELLO}},
        {"chat_messages": [{"sender": "human", "text": "Hello"}, {"sender": "assistant", "text": "Hi"}]},
    ],
)
def test_wrappers_make_no_difference(value, saved):
    assert said(saved(value)) == [("Hello", "Hi")]


def test_roles_that_do_not_alternate(saved):
    roles = ["assistant", "user", "user", "narrator", "assistant", "assistant", "user"]
    path = saved([{"role": role, "content": str(number)} for number, role in enumerate(roles)])
    assert said(path) == [("", "0"), ("1\n\n2", "4\n\n5"), ("6", "")]
    assert export.pick(path, None).read().skipped == {"messages of the unknown role 'narrator'": 1}


def test_messages_of_two_days_are_not_joined_and_keep_the_speakers_day(saved):
    stamps = ["2025-03-10T23:30:00-08:00", "2025-03-11T00:30:00+09:00"]
    chat = export.pick(saved([HELLO[0] | {"timestamp": stamp} for stamp in stamps]), None).read()
    assert [turn.exchange.day for turn in chat.turns] == ["2025-03-10", "2025-03-11"]


@pytest.mark.parametrize("stamp", [-1, 0, 1e300, 10**30, "0001-01-01T00:00:00+14:00", "9999-12-31", "soon", [1], True])
def test_an_absurd_time_is_unknown(stamp, saved):
    chat = export.pick(saved([HELLO[0] | {"timestamp": stamp}]), None).read()
    assert (chat.turns[0].exchange.day, chat.skipped) == ("", {"unusable timestamps": 1})


@pytest.mark.parametrize("leaf", [None, "gone"])
def test_without_an_active_leaf_the_newest_is_taken(leaf, saved):
    assert said(saved(fixture("chatgpt.json")[0] | {"current_node": leaf}))[-1][0] == "ABANDONED edit"


def test_claude_follows_a_named_leaf_and_quotes_attachments(saved):
    (chat,) = fixture("claude.json")
    chat["chat_messages"][0]["attachments"] = [{"file_name": "notes.md", "extracted_content": "a ``` b"}]
    path = saved(chat | {"current_leaf_message_uuid": "first-try"})
    assert said(path) == [("ABANDONED root\n\nnotes.md:\n````\na ``` b\n````", "")]


def test_a_cycle_is_walked_once(saved):
    (chat,) = fixture("chatgpt.json")
    chat["mapping"]["root"]["parent"] = "a2"
    assert said(saved(chat)) == TRIP
    assert export.pick(saved(chat), None).read().skipped["parent links that form a cycle"] == 1


def test_scraped_code_loses_its_button_and_a_fraction_stays(saved):
    page = '<div><p>Run:</p><pre><div>sh<button>Copy code</button></div><code class="x">a &lt; b</code></pre></div>'
    values = [("human", "1 / 2 of it"), ("gpt", page), ("human", "<p>mine</p>"), ("gpt", "```\nshCopy code\nls\n```")]
    path = saved([{"from": role, "value": value} for role, value in values])
    assert said(path) == [("1 / 2 of it", "Run:\n\n```\na < b\n```"), ("<p>mine</p>", "```sh\nls\n```")]


def test_half_an_emoji_is_replaced_and_its_lookalikes_are_not(saved):
    path = saved([{"role": "user", "content": "\ud83d 😀 \\ud83d\ude00 \ud83d😀\x00"}])
    assert said(path) == [("\ufffd 😀 \\ud83d\ufffd \ufffd😀\x00", "")]


@pytest.fixture
def shards():
    def conversation(number, title):
        return {"id": f"id-{number}", "title": title, "messages": [{"role": "user", "content": f"chat {number}"}]}

    return {
        "conversations-001.json": json.dumps([conversation(3, "Taxes"), conversation(4, "Garden 77")]),
        "conversations-000.json": json.dumps([conversation(1, "Garden"), conversation(2, "Taxes")]),
        "export_manifest.json": "{}",
        "._conversations-000.json": "\x00",
    }


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def packed(path, members, *, folder):
    if not folder:
        path.write_bytes(zipped(members))
    for name, content in members.items() if folder else ():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture(params=["zip", "folder", "portal zip", "portal folder"])
def sharded(request, shards, tmp_path):
    members = {f"inner/{name}": text for name, text in shards.items()} | {"inner/uploads/conversations.json": "[5]"}
    if "portal" in request.param:
        later = {"conversations-001.json": shards.pop("conversations-001.json")}
        members = {
            "User Online Activity/Conversations__a-0002.zip": zipped(later),
            "User Online Activity/Conversations__a-0001.zip": zipped(shards),
            "User Online Activity/Conversations__a-0003.zip": zipped({"photo.png": ""}),
            "User Online Activity/Files__a-0001.zip": "not even opened",
            "Profile/user.json": "{}",
        }
        shards |= later
    return packed(tmp_path / "export", members, folder="folder" in request.param)


def test_picking_across_shards(sharded):
    for wanted, number in [(3, 3), ("2", 2), ("id-4", 4), ("garden", 1), ("den 7", 4)]:
        assert said(sharded, wanted) == [(f"chat {number}", "")]
    assert "holds 4 conversations" in refusal(sharded)
    assert "numbers 2, 3" in refusal(sharded, "Taxes")
    assert "No conversation" in refusal(sharded, 77)


def test_the_limit_is_on_the_unpacked_size_of_all_shards(sharded, shards, monkeypatch):
    size = len(shards["conversations-000.json"] + shards["conversations-001.json"])
    monkeypatch.setattr(files, "MAX_BYTES", size)
    assert said(sharded, 1) == [("chat 1", "")]
    monkeypatch.setattr(files, "MAX_BYTES", size - 1)
    assert "too large" in refusal(sharded, 1)


def test_a_damaged_conversation_does_not_block_the_others(saved):
    path = saved([{"messages": [{"role": 5}]}, None, {"title": "No mapping", "create_time": 1}, {"messages": HELLO}])
    assert said(path, 4) == [("Hello", "Hi")]
    rows = export.listed(path)
    assert [(row.turns, bool(row.problem)) for row in rows] == [(0, True), (0, True), (0, False), (1, False)]


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.json", b" \n", "is empty"),
        ("a.json", b"[]", "holds no conversations"),
        ("a.json", b'{"weather": 1}', "at $: Expected a conversation"),
        ("a.json", b'[\n{"role": "user"},\n{"role" "user"}\n]', "line 3: JSON is malformed"),
        ("a.json", b'[\n{"role": "us', "line 2: The JSON breaks off"),
        ("a.json", b'{"role": "user"}\n\n{"role": \n{"role": "user"}', "line 3: The JSON breaks off"),
        ("a.jsonl", b'{"role": \n{"role": "user"}\n{"role": "user"}', "line 1: The JSON breaks off"),
        ("a.jsonl", b'{"role": "user"}\n{"content": "x"}', "line 2, at $: Object missing required field `role`"),
        ("a.json", b'[{"messages": [{"role": "user", "content": 5}]}]', "at $[0].messages[0].content: Expected"),
        ("a.json", b'{"mapping": {"n-1": {"parent": 5}}}', "at $.mapping['n-1'].parent: Expected"),
        ("a.json", b'{"messages": "hello"}', "at $.messages: Expected"),
        ("a.json", b'[{"role": "user", "content": "caf\xe9"}]', "at $[0]"),
        pytest.param("a.json", b"[" * 200_000, "nested too deeply", id="deep"),
        ("a.zip", b"PK\x03\x04 cut short", "could not be unpacked"),
    ],
)
def test_a_fault_is_named_by_its_place(name, data, expected, saved):
    assert expected in refusal(saved(data, name))


def test_a_wrong_path_is_explained(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.json")
    assert "holds no conversations.json" in refusal(tmp_path)


def test_a_zip_within_a_zip_is_checked_too(saved, monkeypatch):
    path = saved(zipped({"Conversations__a.zip": "cut short"}), "portal.zip")
    assert "could not be unpacked" in refusal(path)
    monkeypatch.setattr(files, "MAX_NESTED_BYTES", 8)
    assert "too large" in refusal(path)


def test_claudes_manifest_says_what_to_download(saved, tmp_path):
    names = ["projects-000.zip", "conversations-000.zip", "conversations-001.zip"]
    links = [{"filename": name, "export_url": "https://example.com/secret"} for name in names]
    manifest = saved({"version": "1.0", "data_files": links}, "manifest-1.json")
    for told in (refusal(manifest), refusal(tmp_path)):
        assert "download conversations-000.zip, conversations-001.zip from" in told and "secret" not in told
    saved(zipped({"conversations.json": (EXPORTS / "claude.json").read_bytes()}), "conversations-000.zip")
    assert said(tmp_path) == TRIP


@pytest.mark.parametrize("folder", [True, False])
def test_sillytaverns_chats_are_found_in_its_data_and_a_broken_one_comes_last(folder, tmp_path):
    chat = (EXPORTS / "sillytavern.jsonl").read_bytes()
    members = {
        "settings.json": "{}",
        "backups/chat_mira.jsonl": chat,
        "chats/Mira/Broken.jsonl": chat[:-20],
        "chats/Mira/North.jsonl": chat,
        "group chats/Crew.jsonl": chat.partition(b"\n")[2],
    }
    rows = export.listed(packed(tmp_path / "data", members, folder=folder))
    assert [(row.title, row.turns) for row in rows] == [("North", 2), ("Crew", 2), ("", 0)]
    assert rows[0].created.isoformat().startswith("2025-03-10T12:00") and "Broken.jsonl" in rows[2].problem


@pytest.mark.parametrize("role", ["user", "assistant"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Ana", "I row.", "Ana: I row."),
        (" Ana\nBerg ", "*waves*", "Ana Berg: *waves*"),
        ("Ana", "```\nls\n```", "Ana:\n```\nls\n```"),
        ("Ana", "Ana: I row.", "Ana: I row."),
        ("User", "I row.", "I row."),
        (None, "I row.", "I row."),
    ],
)
def test_a_speakers_name_is_kept(role, name, text, expected, saved):
    for message in ({"role": role, "content": text}, {"from": role, "value": text}):
        assert "".join(*said(saved([message | {"name": name}]))) == expected
    assert "".join(*said(saved({"name": name, "is_user": role == "user", "mes": text}))) == expected
