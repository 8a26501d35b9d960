import pytest

import insitu
from insitu.cli import main
from insitu.commands.flags import add_options, options_from
from insitu.commands.parser import Parser


@pytest.mark.parametrize(
    ("words", "fields"),
    [
        ("--dealloc=true --arena=1", {"dealloc": True, "arena": True}),
        ("--dealloc=false --arena=0 --copy-before-write=0", {}),
        ("--dealloc --dealloc=0 --arena=0 --arena", {"arena": True}),
        ("--check-parallel-regions=false", {"check_parallel_regions": False}),
        ("--no-check-parallel-regions=false", {}),
        (
            "--copy-before-write=true --assume-size=1",
            {"strategy": "copy-before-write", "assume_size": 1},
        ),
    ],
)
def test_a_switch_takes_llvms_values(words, fields):
    add_options(parser := Parser())
    assert options_from(parser.parse_args(words.split())) == insitu.Options(**fields)


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"insitu {insitu.__version__}\n"
    assert insitu.__version__[0].isdigit()
