import numpy as np
import pytest

from kwfast import InputError, Side
from kwfast.formats.rttm import rttm_lines

TURNS = [(0.5, 4.0, "Zoë B"), (3.0, 6.0, "agent"), (7.0, 8.25, "Zoë B")]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")])
def test_a_talkers_turns_come_back_without_the_overlaps(tmp_path, encoding, ending):
    lines = [";; a comment", *rttm_lines("other", "1", [(0, 9, "agent")]), *rttm_lines("my call", "1", TURNS)]
    (rttm := tmp_path / "turns.rttm").write_bytes(ending.join(lines).encode(encoding))
    side = Side(tmp_path / "my call.wav", segments=rttm, talker="Zoë_B")
    np.testing.assert_array_equal(side.kept_spans(), [[0.5, 3], [7, 8.25]])
    assert Side.from_source(side.source()).kept_spans().tolist() == side.kept_spans().tolist()


@pytest.mark.parametrize(
    ("lines", "talker", "message"),
    [
        (rttm_lines("call", "1", TURNS), None, "choose one of Zoë_B, agent"),
        (rttm_lines("call", "1", TURNS), "agnet", "did you mean 'agent'"),
        (["", "SPEAKER call 1 soon 2 <NA> <NA> a"], "a", "turns.rttm:2: expected SPEAKER"),
        (["call 1 0.5 2 word"], "a", "has no SPEAKER lines"),
    ],
)
def test_faults_are_named(tmp_path, lines, talker, message):
    (rttm := tmp_path / "turns.rttm").write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        Side(tmp_path / "call.wav", segments=rttm, talker=talker)
