import numpy as np

from kwfast.frontend.frame_hashes import FrameIndex, frame_hashes


def hashed(*parts):
    features = np.concatenate(parts, dtype=np.float32)
    return frame_hashes(features, np.ones(len(features), bool))


def test_shared_frames_are_found_where_they_lie_and_silence_is_not_shared():
    greeting, *talk = np.random.default_rng(0).normal(size=(6, 500, 13))
    silence = np.zeros((300, 13))
    index = FrameIndex([hashed(talk[0], silence), hashed(talk[1], greeting), hashed(talk[2][:2])])
    found = index.matches(hashed(greeting, silence, talk[3]))
    assert list(found) == [1]
    ours, theirs = found[1]
    assert ours[:500].all() and not ours[505:].any() and theirs[500:].all() and not theirs[:495].any()
    assert not index.matches(hashed(talk[4], silence))
