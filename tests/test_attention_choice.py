from ltxchain.model import kernels


def test_the_first_race_on_a_card_settles_the_order():
    assert kernels._ranked({"cudnn": 1.01, "flash": 1.0}, "one-card") == ["flash", "cudnn"]
    assert kernels._ranked({"cudnn": 1.0, "flash": 1.01}, "one-card") == ["flash", "cudnn"]
    assert kernels._ranked({"cudnn": 1.0, "flash": 1.01}, "another") == ["cudnn", "flash"]
