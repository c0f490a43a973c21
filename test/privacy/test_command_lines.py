"""The rule for what is shown of a command line."""

import os
import random
import re
import shutil
import string
import subprocess

import pytest
from harness import BUILD, clean_environment

SHOW_COMMAND = BUILD / "privacy/show_command"
TAG = re.compile(r" #[0-9a-f]{8}$")
# A run's mark, with the key 1:2, as its first process would have left it.
RUN = "1:1:0:0:1:2:0:/"


@pytest.fixture
def folder(tmp_path):
    for name in ("train.py", "eval.py", "data/set.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    shutil.copy(SHOW_COMMAND, tmp_path / "python3.12")
    return tmp_path


def shown(folder, words, executable=SHOW_COMMAND, **variables):
    """The program and the command, on which the host and the sampler must agree."""
    environment = clean_environment(**{"ZPROF_RUN": RUN, **variables})
    output = subprocess.check_output(words, executable=executable, cwd=folder, env=environment)
    program, command, *from_outside = map(os.fsdecode, output.split(b"\0")[:4])
    assert from_outside == [program, command]
    return program, command


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("python train.py", "python train.py"),
        ("./python3.12 eval.py data/set.txt", "./python3.12 eval.py data/set.txt"),
        ("python train.py --key k data/set.txt 7", "python train.py <2 hidden> data/set.txt <1 hidden> #"),
        ("python train.py data", "python train.py <1 hidden> #"),
        ("python data/../train.py", "python train.py #"),
        ("python -u -m torch.distributed.run eval.py", "python -u -m torch.distributed.run eval.py"),
        ("python -X k -Wk -m pip k", "python -X <2 hidden> -m pip <1 hidden> #"),
        ("python train.py -m k", "python train.py <2 hidden> #"),
        ("python -c k -m k", "python -c <3 hidden> #"),
        ("python -m k:k@k", "python -m <1 hidden> #"),
        ("python -uk -m k", "python <3 hidden> #"),
        ("k train.py", "python3.12 train.py #"),
    ],
)
def test_a_word_is_shown_only_on_evidence(folder, words, expected):
    assert TAG.sub(" #", shown(folder, words.split(), folder / "python3.12")[1]) == expected


def test_only_python_has_modules(folder):
    assert TAG.sub("", shown(folder, ["show_command", "-m", "k"])[1]) == "show_command <2 hidden>"


SPELLINGS = ["{}", "-{}", "-p{}", "--{}", "--key={}", "/{}", "./{}.py", "data/{}", "{}/../train.py", "train.py {}"]
SPELLINGS += ["x://u:{}@h/train.py", "sh -c '{}'", "{}=train.py", "\n{}\udce9", "{}" + "a" * 9000]


@pytest.mark.parametrize("executable", [SHOW_COMMAND, "python3.12"])
def test_no_spelling_of_a_secret_is_shown_and_each_changes_the_tag(folder, executable):
    chance = random.Random(18)
    for _ in range(100):
        alphabet = chance.choice([string.digits, string.ascii_lowercase, string.ascii_letters + string.digits + "_"])
        secrets = ["".join(chance.choices(alphabet, k=12)) for _ in range(2)]
        forms = [chance.choice(["python", "./python3.12", *SPELLINGS[:-1]])]
        forms += chance.choices(["train.py", "-u", "-c", "--", "", *SPELLINGS[:-1]], k=chance.randrange(40))
        forms.append(chance.choice(SPELLINGS))
        results = [shown(folder, [form.format(it) for form in forms], folder / executable) for it in secrets]
        (program, command), (other_program, other_command) = results
        assert secrets[0] not in program + command, forms
        assert (program, TAG.sub("", command)) == (other_program, TAG.sub("", other_command)), forms
        assert command != other_command, forms


def test_a_tag_holds_within_a_run_and_cannot_be_guessed_outside_it(folder):
    words = ["show_command", "1234"]
    assert shown(folder, words) == shown(folder, words)
    assert len({shown(folder, words, ZPROF_RUN=None) for _ in range(3)}) == 3


def test_a_long_list_of_files_is_cut_and_counted(folder):
    name = "./" * 1500 + "train.py"
    command = shown(folder, ["show_command", name, name, *["eval.py"] * 100])[1]
    assert TAG.sub("", command) == " ".join(["show_command", name, name, *["eval.py"] * 29, "<71 hidden>"])


def test_all_shows_the_whole_line(folder):
    assert shown(folder, ["title", "-pk", "a b"], ZPROF_ARGUMENTS="all") == ("title", "title -pk a b")
