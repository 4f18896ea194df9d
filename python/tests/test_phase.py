from pathlib import Path

from memroll import Group
from memroll._batch import read_batch

FIXTURES = Path(__file__).parents[2] / "trainer_bridge" / "testdata"


def test_only_the_rows_of_the_trained_phase_have_a_loss():
    group = Group(read_batch(FIXTURES / "format2.arrow"))
    assert (group.metadata.phase, group.metadata.answerer) == ("read", "second")
    assert [row.phase for row in group.rows_with_loss] == ["read"] * 4
    assert group.advantages == [0.75, -0.25, -0.25, -0.25]

    whole = Group(read_batch(FIXTURES / "format1.arrow"))
    assert whole.rows_with_loss == whole.rows
