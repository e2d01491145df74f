import subprocess
import sys

import pytest

from langquant.models.base import Endpoints
from langquant.models.encoder import SCALE
from langquant.models.equipment import Equipment
from langquant.state import Settings


def test_other_tests_and_their_children_get_the_scripted_encoder():
    assert Equipment(Endpoints()).encoder(Settings()).name == "scripted"
    program = "from langquant.models.encoder import MiniLM; print(MiniLM.name)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "scripted\n"


@pytest.mark.live
def test_the_real_encoder_finds_the_same_meaning_in_other_words():
    equipment = Equipment(Endpoints())
    if not (encoder := equipment.encoder(Settings())):
        pytest.skip(str(equipment.no_encoder))
    texts = ["Which instrument do I know?", "I play clarinet.", "The invoice is due on Friday.", "预算 \x00" * 900]
    question, answer, other, _ = vectors = encoder.encode(texts).astype(float) / SCALE
    assert question @ answer > question @ other + 0.2
    assert (vectors**2).sum(axis=1) == pytest.approx(1, abs=0.02)
    assert (encoder.encode(texts[1:2]) / SCALE == answer).all()
