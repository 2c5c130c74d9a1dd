from tests.support.soak import soak


def test_a_short_soak(project):
    soak(project, kills=8, seed=1)
