import pytest

from memroll_trainer._cli import main


@pytest.mark.parametrize("command", [[], ["train"], ["sft"], ["serve"], ["init"]])
def test_help_ends_with_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    assert (
        capsys.readouterr().out.splitlines()[-1].startswith(" ".join(["Example: memroll-trainer", *command]))
    )
