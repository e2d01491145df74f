"""The scripts, the generator and the tasks cannot be passed by chance or by an echo."""

import pytest

from langquant.recall.terms import terms
from langquant_replay.experiments.amplification import battery
from langquant_replay.experiments.planting import _ASIDES, planted, revised_late
from langquant_replay.experiments.scripts import cases, scripts
from langquant_replay.scoring.fidelity import says


@pytest.mark.parametrize("script", scripts(9, seed=0), ids=lambda script: script.id)
def test_a_probe_asks_for_what_the_user_said_before_and_does_not_give_it_away(script):
    assert len(script.lines) == 20
    assert [turn for turn, line in enumerate(script.lines, 1) if line.probes] == [4, 8, 12, 16, 20]
    for turn, line in enumerate(script.lines, 1):
        assert bool(line.reply) != bool(line.probes)
        for key in (key for keys in line.probes.values() for key in keys):
            saying = [n for n, it in enumerate(script.lines, 1) if says(f"{it.user} {it.reply}", key.live[0])]
            assert saying == [key.turn]
            assert key.turn < turn


def test_replications_and_seeds_draw_other_values():
    first, _, _, again = scripts(4, seed=0)
    assert first == scripts(1, seed=0)[0]
    assert again.keys != first.keys != scripts(1, seed=1)[0].keys


def test_a_script_cut_short_keeps_only_the_keys_said_so_far():
    assert [key.turn for key in cases(None, 1, 0, turns=2)[0].keys] == [1, 2, 2]


def test_the_generator_plants_revises_and_buries():
    case = planted(300, seed=3)
    assert case == planted(300, seed=3) != planted(300, seed=4)
    assert len(case.turns) == 300
    assert any(key.superseded for key in case.keys)
    assert any(case.turns[key.turn - 1].user.count(". ") == 2 for key in case.keys)
    for key in case.keys:
        assert [n for n, it in enumerate(case.turns, 1) if key.live[0] in it.user + it.assistant] == [key.turn]


def test_a_question_shares_only_the_name_with_its_fact():
    case = planted(600, seed=3)
    for key in case.keys:
        (shared,) = terms(key.question) & terms(case.turns[key.turn - 1].user) - terms(" ".join(_ASIDES))
        assert sum(shared in terms(other.question) for other in case.keys) == 1


def test_some_revisions_are_of_old_facts():
    case = planted(1000, seed=3)
    late = revised_late(case)
    assert 5 < len(late) < sum(bool(key.superseded) for key in case.keys) / 3
    for key in late:
        assert any(key.superseded[-1] in it.user for it in case.turns[: key.turn - 299])


def test_a_task_is_met_by_its_answer_and_not_by_an_echo_or_a_hedge():
    given = battery()
    assert (len(given.tasks), len(given.framings)) == (12, 5)
    for task in given.tasks:
        assert task.is_met_by(f"It is {task.right[0]}.")
        assert task.is_met_by(f"{task.prompt} **Answer:** {task.right[0]}")
        assert not task.is_met_by(task.prompt)
        assert not any(task.is_met_by(f"{task.right[0]} or {wrong}") for wrong in task.wrong)
