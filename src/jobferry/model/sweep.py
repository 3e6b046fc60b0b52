"""Many jobs from one template. A single job is a sweep with no axes."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from jobferry.model.job import Job

# A template marks the place of a value with its position between NULs, which no user's text can hold.
_SLOT = re.compile(r"\0(\d+)\0")


def slot(position: int) -> str:
    return f"\0{position}\0"


def slots_in(text: str) -> list[int]:
    return [int(position) for position in _SLOT.findall(text)]


def fill(text: str, values: Sequence[str], escape: Callable[[str], str] = str) -> str:
    return _SLOT.sub(lambda found: escape(values[int(found[1])]), text) if "\0" in text else text


class Axis(Struct, frozen=True):
    """Parameters that vary together: one of --each, or all the columns of a table."""

    names: tuple[str, ...]
    columns: tuple[list[str], ...]
    of_files: bool = False

    def __len__(self) -> int:
        return len(self.columns[0])


class Sweep(Struct, frozen=True):
    """The product of the axes; the last varies fastest. Its jobs are numbered from `first`."""

    job: Job
    axes: tuple[Axis, ...] = ()
    first: int = 1

    @property
    def count(self) -> int:
        return math.prod(map(len, self.axes))

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.count)

    @property
    def parameters(self) -> list[str]:
        return [name for axis in self.axes for name in axis.names]

    def values(self, number: int) -> Sequence[str]:
        return next(self.rows([number]))

    def rows(self, numbers: Sequence[int]) -> Iterator[Sequence[str]]:
        """The values of each job. It goes column by column, which is several times quicker."""
        columns, stride = [], self.count
        for axis in self.axes:
            length = len(axis)
            stride //= length
            positions = [(number - self.first) // stride % length for number in numbers]
            columns += [[column[position] for position in positions] for column in axis.columns]
        return zip(*columns, strict=True) if columns else iter([()] * len(numbers))

    def array_of(self, number: int) -> int:
        """The same for the jobs that one `sbatch` of its script would have made."""
        return (number - self.first) % (self.count // (self.job.script.members if self.job.script else self.count))

    def name_of(self, number: int) -> str:
        return fill(self.job.name, self.values(number)) if "\0" in self.job.name else self.job.name

    @property
    def title(self) -> str:
        """The name as it was written."""
        return fill(self.job.name, self.parameters, "{{{}}}".format)

    @property
    def same_files(self) -> bool:
        """Whether the names of all its jobs' files are those in the template."""
        return self.uniform and not any(
            "\0" in name
            for form in self.job.forms
            for name in (*(output.name for output in form.outputs or ()), form.streams.stdout, form.streams.stderr)
            if name
        )

    @property
    def uniform(self) -> bool:
        """Whether its jobs have the same inputs, and differ only in text that the runner can fill in."""
        return not self.axes or not any(
            any(entry.written for entry in form.inputs)
            or any(output.pattern and "\0" in output.name for output in form.outputs or ())
            for form in self.job.forms
        )
