from pathlib import Path

import pytest

from memroll import Group, MemrollError
from memroll._adapting import check_service
from memroll._batch import read_batch
from memroll._types import Info

FIXTURES = Path(__file__).parents[2] / "trainer_bridge" / "testdata"


def test_only_the_rows_of_the_trained_phase_have_a_loss():
    group = Group(read_batch(FIXTURES / "format2.arrow"))
    assert (group.metadata.phase, group.metadata.answerer) == ("read", "second")
    assert [row.phase for row in group.rows_with_loss] == ["read"] * 4
    assert group.advantages == [0.75, -0.25, -0.25, -0.25]

    whole = Group(read_batch(FIXTURES / "format1.arrow"))
    assert whole.rows_with_loss == whole.rows


def test_the_adapters_refuse_a_service_that_trains_one_phase():
    fields = ("model", 4, "sha256:0", {}, "lexical", "em", 90.0)
    check_service(Info(*fields), "sha256:0", "model")
    with pytest.raises(MemrollError, match=r"reward\.phase=read"):
        check_service(Info(*fields, phase="read"), "sha256:0", "model")
