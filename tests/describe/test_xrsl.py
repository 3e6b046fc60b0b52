import contextlib
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.describe.xrsl.jobs import read_xrsl
from jobferry.model.errors import InputError
from jobferry.model.job import Notice, Output, Reference, Source

JOB = "&(executable=/bin/x)"


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("a b", ["a", "b"]),
        ('"a b" \'c "d"\' ""', ["a b", 'c "d"', ""]),
        ('"say ""hi"""', ['say "hi"']),
        ("^!a!!b!", ["a!b"]),
        ('^*it\'s "so"^*', ['it\'s "so"']),
        ('a"b" c # d', ["ab", "cd"]),
        ('a(* comment *)b "(* kept"', ["a", "b", "(* kept"]),
        ('"$(HOME)" "back\\slash"', ["$(HOME)", "back\\slash"]),
    ],
)
def test_strings(read, written, arguments):
    assert read(f"{JOB}(arguments={written})")[0].command == ("/bin/x", *arguments)


@given(st.lists(st.text(st.characters(exclude_characters="\0", codec="utf-8"))))
def test_any_text_survives_quoting(arguments):
    quoted = " ".join('"' + argument.replace('"', '""') + '"' for argument in arguments)
    [draft] = read_xrsl(f"{JOB}(arguments={quoted})", "job", Path("/"), [])
    assert draft.command == ("/bin/x", *arguments)


@given(st.lists(st.sampled_from([*"&|+()=<!\"'^#$* \n", "(*", "*)", "$(", "executable", "rsl_substitution", "a", "1"])))
def test_nonsense_is_read_or_refused_by_line(tokens):
    with contextlib.suppress(InputError):
        assert read_xrsl("".join(tokens), "job", Path("/"), [])


def test_substitution_is_scoped_to_its_job(read):
    first, second = read("""
        +(&(rsl_substitution=(TOP "/data")(SUB $(TOP)/x))(executable=/bin/x)(arguments=$(SUB)/y))
         (&(executable=/bin/x)(arguments=a$(TOP)))
    """)
    assert (first.command[1], second.command[1]) == ("/data/x/y", "a")


def test_an_undefined_variable_is_mentioned():
    read_xrsl(f"{JOB}\n(arguments=$(NOPE))", "job", Path("/"), notes := [])
    assert notes == ["job:2: $(NOPE) is not defined, so it is empty"]


def test_nested_requests_are_flattened(read):
    jobs = read(f"+({JOB}(jobname=a))(+({JOB}(jobname=b))({JOB}(Job_Name=c)))")
    assert [job.name for job in jobs] == ["a", "b", "c"]


def test_choices_of_conditions_stay_one_job(read):
    [job] = read(f"{JOB}(|(cluster=a)(cluster=b))(|(queue=x)(&(queue=y)(architecture!=i686)))")
    assert not job.alternatives
    assert list(map(str, job.requires)) == [
        "(cluster = a or cluster = b)",
        "(queue = x or queue = y and architecture != i686)",
    ]


def test_two_choices_of_two_give_four_forms(read):
    [job] = read(f"{JOB}(|(memory=1)(memory=2))(|(count=1)(count=10))")
    assert [form.resources.memory_mb for form in job.forms] == [1, 10, 2, 20]


def test_old_names(read):
    [job] = read(f"{JOB}(maxCpuTime=10)(maxMemory=200)(maxDisk=300)")
    assert (job.resources.cputime_s, job.resources.memory_mb, str(job.requires[0])) == (600, 200, "disk = 300")


def test_count_multiplies_memory_and_divides_into_nodes(read):
    resources = read(f"{JOB}(count=8)(countpernode=4)(memory=2G)(exclusiveexecution=yes)")[0].resources
    assert (resources.cpus, resources.tasks, resources.nodes, resources.memory_mb) == (8, 8, 2, 16384)
    assert resources.exclusive


def test_wishes(read):
    [job] = read(f"""{JOB}(priority=500)(starttime="2031-02-03 04:05")(notify="e a@example.org" "b@example.org")
        (rerun=0)(dryrun=YES)(gridtime=10)(lifetime="2 days")(ftpthreads=4)""")
    assert job.wishes.priority == 100
    assert job.wishes.start_at == datetime(2031, 2, 3, 4, 5).timestamp()
    assert job.wishes.notices == (Notice("e", ("a@example.org",)), Notice("be", ("b@example.org",)))
    assert (job.reruns, job.dry_run, job.resources.references) == (0, True, (Reference("clock_mhz", 2800, 600),))
    assert [name for name, _ in job.grid_attributes] == ["lifetime", "ftpthreads"]


def test_files(read, tmp_path):
    [job] = read("""&(executable=run.sh)(stdin=in)(executables=tool)
        (inputfiles=(tool "/opt/tool")(web "https://example.org/w")(set "rc://host/catalogue/name"))
        (outputfiles=("dir/" "")("up" "https://example.org/up")("@list" ""))""")
    assert {entry.name: (entry.source, Path(entry.location).name, entry.executable) for entry in job.inputs} == {
        "run.sh": (Source.LOCAL, "run.sh", True),
        "in": (Source.LOCAL, "in", False),
        "tool": (Source.LOCAL, "tool", True),
        "web": (Source.URL, "w", False),
        "set": (Source.CATALOGUE, "name", False),
    }
    assert job.outputs == (Output("dir"), Output("up", "https://example.org/up"), Output("list", listing=True))


def test_no_outputs_are_implied(read):
    assert read(JOB)[0].outputs == ()


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ("(memroy=1)", "unknown attribute 'memroy'; did you mean 'memory'"),
        ("(walltime=banana)", "walltime: 'banana' is not a duration"),
        ("(cputime=1:30)", "ambiguous"),
        ('(inputfiles=("../x" ""))', "has '..' in it"),
        ('(inputfiles=("/etc/x" ""))', "is absolute"),
        ('(inputfiles=("x"))', "takes lists such as"),
        ("(inputfiles=(x a)(x b))", "two different inputs"),
        ('(outputfiles=("a/../../x" ""))', "has '..' in it"),
        ('(outputfiles=(x "file:///x"))', "no place for an output"),
        ('(stdout="../x")', "has '..' in it"),
        ("(memory=1)(memory=2)", "memory is given twice"),
        ("(count>2)", "count takes =, not >"),
        ("(count=0)", "at least 1"),
        ("(countpernode=2)", "needs count"),
        ("(join=yes)", "needs stdout"),
        ("(join=yes)(stdout=a)(stderr=b)", "stderr names 'b'"),
        ("(gridtime=1)(cputime=1)", "cannot be given together"),
        ("(executables=x)", "not among the inputfiles"),
        ("(jobname=two words)", "takes one value"),
        ("(environment=(1A b))", "not a variable's name"),
        ('(notify="x a@example.org")', "not flags from bqfecd"),
        ("(jobid=1)", "set by grid software"),
        ("(jobname=“x”)", "typographic quote"),
        ('(jobname="x)\n\n', "never closed"),
        ("(jobname=x\n\n", r"this \( is never closed"),
        ("(* note\n\n", "comment is never closed"),
        (")", "closes nothing"),
        ("(+(&(count=1)))", "only at the top"),
        pytest.param("(&" * 100, "nested more than 50 deep", id="deep"),
        pytest.param(
            "(rsl_substitution=(A xxxxxxxx))" + "(rsl_substitution=(A $(A)$(A)))" * 40, "expand to", id="huge"
        ),
    ],
)
def test_errors_give_file_line_and_cause(read, second_line, message):
    with pytest.raises(InputError, match=f"^job.xrsl:2: .*{message}"):
        read(f"{JOB}\n{second_line}")


def test_too_many_forms_are_refused(read):
    with pytest.raises(InputError, match="more than 64 forms"):
        read(JOB + "(|(environment=(A 1))(environment=(A 2)))" * 30)


def test_byte_order_mark_and_windows_line_ends_change_nothing(read):
    text = f'(* note *)\n{JOB}\n(arguments="two\nlines")\n'
    assert read(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_other_encodings_are_refused(read, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(f"{JOB}(jobname=é)".encode(encoding))
