"""What `plan` and `verify` found, in words."""

from collections.abc import Container

from datatrans.model.inspection import TablePlan, Verification
from datatrans_console.display.output import count, format_size, one_line, say


def print_plan(plan: TablePlan, printed: Container[str]) -> None:
    """`printed` has the shared statements of the tables before it."""
    rows = f", about {count(plan.rows, 'row')}" if plan.rows else ""
    say(one_line(f"{plan.table} -> {plan.target}  {plan.action}  ({format_size(plan.size)}{rows})"))
    for statement in (each for each in plan.statements if each not in printed):
        say("    " + statement.replace("\n", "\n    ") + ";")
    for line in (*plan.notes, *(f"PROBLEM: {problem}" for problem in plan.problems)):
        say(f"  {one_line(line)}")


def print_verification(verified: Verification) -> None:
    name, found = verified.table, verified.comparison
    if found is None:
        say(one_line(f"failed   {name}  {verified.problem}"))
    elif found.equal:
        say(one_line(f"equal    {name}  {count(found.source_rows, 'row')}"))
    else:
        say(
            one_line(
                f"differs  {name}  {count(found.source_rows, 'row')} in the source, {found.target_rows:,} in the target"
            )
        )
        for sample in found.samples:
            say(one_line(f"  {sample.kind:<8} {sample.key}"))
    for sentence in found.definitions if found else ():
        say(one_line(f"  definition differs: {sentence}"))
