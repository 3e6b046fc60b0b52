"""xRSL text to drafts. Relative paths start at the current folder, as with ARC's client."""

from itertools import product
from math import prod
from pathlib import Path

from msgspec import structs

from jobferry.describe.draft import Draft
from jobferry.describe.xrsl import attributes
from jobferry.describe.xrsl.attributes import CONDITION_OPERATORS, OLD_NAMES, READERS, Context
from jobferry.describe.xrsl.syntax import Group, Parser, Relation
from jobferry.model.errors import InputError, suggestion
from jobferry.model.job import AnyOf, Requirement

MOST_FORMS = 64
MOST_RELATIONS = 10_000
_EXCLUSIVE = {"gridtime": ("cputime", "walltime", "benchmarks"), "benchmarks": ("cputime", "walltime")}

Tree = Relation | Group


def read_xrsl(text: str, source: str, base: Path, notes: list[str], lenient: bool = False) -> list[Draft]:
    """`lenient` lets unknown attributes through."""
    parser = Parser(text, source)
    reader = _JobReader(parser, base, Path(source).stem, lenient)
    drafts = [reader.read(tree) for tree in parser.parse()]
    notes += parser.notes
    return drafts


class _JobReader:
    def __init__(self, parser: Parser, base: Path, default_name: str, lenient: bool) -> None:
        self._lenient = lenient
        self._parser, self._base, self._default_name = parser, base, default_name

    def read(self, tree: Tree) -> Draft:
        origin = self._parser.origin(tree.position)
        if _count_relations(tree) > MOST_RELATIONS:
            raise InputError(f"the job has more than the limit of {MOST_RELATIONS:,} relations", origin)
        draft, *alternatives = [self._draft(form, origin, tree.position) for form in self._forms(tree)]
        draft.alternatives = alternatives
        return draft

    def _forms(self, tree: Tree) -> list[list[Tree]]:
        """Each way through the choices. A choice among conditions alone is left for the broker to evaluate."""
        if isinstance(tree, Relation):
            return [[tree]]
        if tree.operator == "&" and Group not in map(type, tree.members):
            return [tree.members]
        if _only_conditions(tree):
            return [[tree]]
        branches = [self._forms(member) for member in tree.members]
        if (sum if tree.operator == "|" else prod)(map(len, branches)) > MOST_FORMS:
            raise self._parser.error(f"the choices with | make more than {MOST_FORMS} forms of one job", tree.position)
        if tree.operator == "|":
            return [form for branch in branches for form in branch]
        return [[member for part in parts for member in part] for parts in product(*branches)]

    def _draft(self, form: list[Tree], origin: str, position: int) -> Draft:
        draft = Draft(origin, self._default_name, declared_outputs_only=True)
        context = Context(draft, self._base, self._parser.origin)
        seen: dict[str, Relation] = {}
        for member in form:
            if isinstance(member, Group):
                draft.requires += self._requirements(member)
                continue
            if member.name not in READERS or member.operator != "=":
                if self._lenient and _name(member) not in (*READERS, *CONDITION_OPERATORS):
                    attributes.pass_through(context, member)
                    continue
                if _name(member) in CONDITION_OPERATORS:
                    draft.requires += self._requirements(member)
                    continue
                self._check(member)
            earlier = seen.setdefault(member.name, member)
            if earlier is member or member.name in attributes.REPEATABLE:
                try:
                    READERS[member.name](context, member)
                except ValueError as error:
                    raise self._blame(member, error) from None
            elif earlier.values != member.values:
                first = self._parser.origin(earlier.position).rpartition(":")[2]
                raise self._parser.error(f"{member.name} is given twice; first on line {first}", member.position)
        if context.program is None:
            raise self._parser.error("the job has no executable", position)
        draft.command = (context.program, *context.arguments)
        self._check_together(context, seen)
        return draft

    def _check(self, relation: Relation) -> None:
        name = relation.name = _name(relation)
        if name in READERS or name in CONDITION_OPERATORS:
            allowed = CONDITION_OPERATORS.get(name) or (("=", ">=") if name == "memory" else ("=",))
            if relation.operator in allowed:
                return
            cause = f"{name} takes {' or '.join(allowed)}, not {relation.operator}"
        elif name in attributes.SET_BY_SOFTWARE:
            cause = f"'{name}' is set by grid software, not by users: this is a description that was already sent"
        else:
            cause = f"unknown attribute '{name}'{suggestion(name, [*READERS, *CONDITION_OPERATORS])}"
        raise self._parser.error(cause, relation.position)

    def _blame(self, relation: Relation, error: ValueError) -> InputError:
        return self._parser.error(f"{relation.name}: {error}", relation.position)

    def _requirements(self, tree: Tree) -> tuple[Requirement, ...]:
        if isinstance(tree, Relation):
            self._check(tree)
            try:
                return (attributes.condition(tree),)
            except ValueError as error:
                raise self._blame(tree, error) from None
        options = tuple(map(self._requirements, tree.members))
        if tree.operator == "|" and options:
            return (AnyOf(options),)
        return tuple(requirement for option in options for requirement in option)

    def _check_together(self, context: Context, seen: dict[str, Relation]) -> None:
        def refuse(name: str, cause: str) -> None:
            raise self._parser.error(f"{name}: {cause}", seen[name].position)

        draft = context.draft
        for name, rivals in _EXCLUSIVE.items():
            if name in seen and (rival := next((rival for rival in rivals if rival in seen), None)):
                refuse(name, f"cannot be given together with {rival}")
        if draft.tasks_per_node and not draft.cpus:
            refuse("countpernode", "needs count")
        if draft.joined and "stdout" not in seen:
            refuse("join", "needs stdout")
        if draft.joined and draft.stderr not in (None, draft.stdout):
            refuse("join", f"sends errors to stdout, but stderr names '{draft.stderr}'")
        if draft.stdout and draft.stdout == draft.stderr:
            draft.joined = True
        if draft.joined:
            draft.stderr = draft.stdout
        if draft.stdin and draft.stdin in (draft.stdout, draft.stderr):
            refuse("stdin", f"'{draft.stdin}' would be overwritten, as it also takes the job's output")
        if context.executables:
            inputs = {entry.name: entry for entry in (*draft.implied_inputs, *draft.inputs)}
            for name in context.executables:
                if name not in inputs:
                    refuse("executables", f"'{name}' is not among the inputfiles")
            draft.implied_inputs += tuple(
                structs.replace(inputs[name], executable=True) for name in context.executables
            )


def _name(relation: Relation) -> str:
    return OLD_NAMES.get(relation.name, relation.name)


def _count_relations(tree: Tree) -> int:
    if isinstance(tree, Relation):
        return 1
    return sum(map(_count_relations, tree.members)) if Group in map(type, tree.members) else len(tree.members)


def _only_conditions(tree: Tree) -> bool:
    if isinstance(tree, Relation):
        return _name(tree) in CONDITION_OPERATORS
    return all(map(_only_conditions, tree.members))
