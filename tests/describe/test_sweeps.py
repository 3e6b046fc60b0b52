import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.describe.axes import each_axis
from jobferry.describe.read import describe
from jobferry.describe.sweeps import as_shown
from jobferry.describe.tables import table_axis
from jobferry.model.errors import InputError


def swept(*command, base=Path("/here"), **flags):
    return describe([], {"command": command} | flags, base).jobs


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("a, b,c", ["a", "b", "c"]),
        ("1..3,7", ["1", "2", "3", "7"]),
        ("08..10", ["08", "09", "10"]),
        ("0..10..5", ["0", "5", "10"]),
        ("3..1..-1", ["3", "2", "1"]),
        ("-1..1", ["-1", "0", "1"]),
        ("0.1..0.3..0.1", ["0.1", "0.2", "0.3"]),
        ("https://example.org/?a", ["https://example.org/?a"]),
        (["1..3", "*", 2.5, True], ["1..3", "*", "2.5", "true"]),
    ],
)
def test_values(written, values):
    assert each_axis("x", written, Path("/")).columns == (values,)


@pytest.mark.parametrize(
    ("each", "message"),
    [
        (["x"], "empty value"),
        (["x=a,,b"], "empty value"),
        (["x=1.."], "not a range"),
        (["x=5..1"], "runs backwards"),
        (["x=1..5..0"], "step cannot be 0"),
        (["x=*.nothing"], "no file matches"),
        (["x=1..99999999999"], "more than the limit of 2,000,000"),
        (["x=1..2000", "y=1..2000"], "4,000,000 jobs are more than the limit"),
        (["x=1", "x=2"], "'x' is given twice"),
    ],
)
def test_bad_values(each, message):
    with pytest.raises(InputError, match=message):
        swept("x", each=tuple(each))


def test_the_product_and_every_place_for_a_value():
    flags = {"name": "{a}-{b}", "inputs": ("{a}.fq",), "outputs": ("{b}/*.sam",), "env": ("V={b}",)}
    jobs = swept("run", "--a={a}", each=("a=x,y", "b=1..2"), **flags)
    assert [job.name for job in jobs] == ["x-1", "x-2", "y-1", "y-2"]
    last = jobs[-1]
    assert (last.command, last.environment) == (("run", "--a=y"), (("V", "2"),))
    assert (last.inputs[0].name, last.inputs[0].location, last.outputs[0].name) == ("y.fq", "/here/y.fq", "2/*.sam")


def test_matched_files_go_along(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("b.fq", "a.fq"):
        (tmp_path / "data" / name).touch()
    jobs = swept("wc", "{f}", base=tmp_path, each=("f=data/*.fq",))
    assert [(job.command[1], job.inputs[0].name) for job in jobs] == [("data/a.fq",) * 2, ("data/b.fq",) * 2]


@pytest.mark.parametrize(
    "text", ["${x}", "${HOME}", "{print}", "{print $1}", "{}", "{a,b}", '{"k": 1}', "print(f'{other}')", "%{http_code}"]
)
def test_other_braces_are_left_alone(text):
    assert swept("run", text, "{x}", each=("x=1",))[0].command == ("run", text, "1")


def test_so_are_those_of_a_program_in_a_script():
    script = """awk '{print}' ${HOME}/{x} | python -c "print(f'{other}')" """
    assert as_shown(swept("sh", "-c", script, each=("x=1",))[0]).command[2] == script.replace("{x}", "1")


def test_doubled_braces_are_plain():
    assert swept("run", "{{x}}", "{{y}}", each=("x=1",))[0].command == ("run", "{x}", "{y}")


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (("run", "{sede}"), {}),
        (("sh", "-c", "echo '{sead}'"), {}),
        (("sh", "-c", "cat {other}"), {}),
        (("sh", "-c", 'fit --x "{other} m"'), {}),
        (("x",), {"name": "{other}"}),
    ],
)
def test_an_unknown_name_is_refused(command, flags):
    with pytest.raises(InputError, match="is not a parameter or column"):
        swept(*command, each=("seed=1",), **flags)


@pytest.mark.parametrize("flags", [{"outputs": ("{x}",)}, {"inputs": ("{x}",)}])
def test_a_value_cannot_lead_out_of_the_folder(flags):
    with pytest.raises(InputError, match=r"has '\.\.' in it"):
        swept("run", each={"x": ["fine", "../up"]}, **flags)


SCRIPT = """printf '%s|' {v} "{v}" '{v}' a{v}b "it's {v}" 'say "{v}"' "$(printf %s '{v}.')" # don't {v}
cat <<END
'{v}'
END
printf %s {v}"""


@given(st.text("a \n'\"`$()\\;*{}#é", max_size=8))
def test_a_value_stays_text_in_a_script(value):
    [job] = swept("sh", "-c", SCRIPT, each={"v": [value]})
    printed = subprocess.check_output(job.command, env=os.environ | dict(job.environment), text=True)
    v = value
    assert printed == f"{v}|{v}|{v}|a{v}b|it's {v}|say \"{v}\"|{v}.|'{v}'\n{v}"


@pytest.mark.parametrize(
    "script",
    [
        "sh -c 'echo {v}'",
        'cd .; env /bin/bash -eo pipefail -lc "echo \\"$PWD\\" {v}" | cat',
        "echo $(echo a | xargs dash -c 'echo '{v})",
        "if true; then eval echo {v}; fi",
        'ssh node "cat {v}"',
        "bash -s <<END\ntrue\necho {v}\nEND",
    ],
)
def test_a_value_that_a_second_shell_would_change_is_refused(script):
    assert swept("sh", "-c", script, each={"v": ["data/é-1.fq"]})
    with pytest.raises(InputError, match=r"second shell would read \{v\} again.*'a; b'.*o=\{v\}; \.\.\. \$o"):
        swept("sh", "-c", script, each={"v": ["a", "a; b"]})


@pytest.mark.parametrize(
    "script",
    [
        """sh -c 'echo "$1"' sh {v}""",
        "eval true; echo {v}",
        "printf '%.0s%s\\n' eval {v}",
        "sh <<END\ntrue\nEND\necho {v}",
        ": 'eval' 'sh -c ' ./my.sh -c {v}; echo {v}",
        'eval "{command}"',
    ],
)
def test_a_value_beside_a_second_shell_is_kept(script):
    [job] = swept("sh", "-c", script, each={"v": ["a; b"], "command": ["echo 'a; b'"]})
    assert subprocess.check_output(job.command, env=os.environ | dict(job.environment), text=True) == "a; b\n"


def test_a_job_file_and_how_it_is_shown(read):
    text = 'name = "align-{sample}"\ncommand = "bwa {sample}.fq"\n[each]\nsample = ["liver", "lung"]\nseed = "1..2"'
    assert [as_shown(job).command[2] for job in read(text, "job.toml")] == ["bwa liver.fq"] * 2 + ["bwa lung.fq"] * 2
    assert [job.name for job in read(text, "job.toml", each=("sample=skin",))] == ["align-skin"] * 2


@pytest.mark.parametrize(
    "content",
    [
        'sample,dose\nliver,1\n"lung, left",2\n',
        '\ufeffsample,dose\r\nliver,1\r\n"lung, left",2',
        "sample;dose\nliver;1\nlung, left;2\n",
        "sep=|\nsample|dose\nliver|1\nlung, left|2\n",
        "sample\tdose\nliver\t1\nlung, left\t2\n",
        '\nsample, dose,,\nliver , 1,,\n,,,\n"lung, left", 2,,\n\n',
        ',sample,dose\n0,liver,1\n1,"lung, left",2\n',
    ],
)
def test_tables_as_they_are_saved(tmp_path, content):
    (path := tmp_path / "table.csv").write_bytes(content.encode())
    axis = table_axis(path)
    assert (axis.names, axis.columns) == (("sample", "dose"), (["liver", "lung, left"], ["1", "2"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3\n", ":3: has 1 value, but the header on line 1 has 2"),
        ("a,b\n1,2,3\n", ":2: has 3 values"),
        ("a,a\n1,2\n", ":1: the column 'a' is there twice"),
        ("a,,b\n1,2,3\n", ":2: has a value in column 2, which has no name"),
        ('a,b\n1,"2\n3,4\n', ":2: is not a table"),
        ("a,b\n-,-\n1,2\n3,4\n", ":2: holds units"),
        ('a,b\nx,"1,200"\ny,900\nz,\nTotal (3),"2,100"\n', ":5: holds totals"),
        ("a;b\nx;1.200,5\ny;900\nSum;2.100,5\nMean;1.050,25\n", ":4: holds totals"),
        ("a,b\nx,1\ny,2\nz,2\nAverage,1.67\n", ":5: holds totals or means"),
        ("a,b\n1,x\n2,y\nTOTAL,\n", ":4: holds totals"),
        ("a,b,c\nx,p,1\ny,q,2\nTotal,,2\n", ":4: holds totals"),
        ("a,b,c\nx,1,5\ny,2,6\n,3,11\n", ":4: holds totals"),
        ("a,b\n", ":1: has a header but no rows"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(InputError, match=f"table.csv{message}"):
        table_axis(path)


@pytest.mark.parametrize(
    "content",
    [
        "pool,k\nmax,3\nsum,3\nmean,3\n",
        "rna,n\npolyA,1\nsmall,2\ntotal,1\n",
        "tag,n,m\nx,1,1\ny,2,1\n,3,1\n",
        "id,pooling\n1,max\n2,mean\n3,sum\n",
        "id,join\n1,concat\n2,gate\n3,sum\n",
        "reduction,lr\nnone,0.1\nmean,0.1\nsum,0.2\n",
        "reduction,lr\nnone,0.1\nmean,0.2\nsum,0.3\n",
        "fill,seed\n0,1\n-1,1\nmean,1\n",
        "lr,resume\nauto,\n0.1,a.ck\n0.2,b.ck\n",
    ],
)
def test_a_row_that_only_resembles_totals_is_a_job(tmp_path, content):
    (path := tmp_path / "table.csv").write_text(content)
    assert len(table_axis(path)) == 3
