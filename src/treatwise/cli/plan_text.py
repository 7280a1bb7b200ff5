"""One patient's plan, for the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from treatwise.planning.advice import Advice, Option
from treatwise.study.plan import Plan


def plan_text(advice: Advice, plan: Plan) -> RenderableType:
    """Everything is given to Rich as text, so that no name is read as markup."""
    return Group(*_parts(advice, plan))


def _parts(advice: Advice, plan: Plan) -> Iterator[RenderableType]:
    when = f"visit {advice.visit} of {plan.visits - 1} after intake" if advice.visit else "intake"
    yield Text.assemble((f"Plan at {when}: ", "bold"), (advice.action or "no action", "bold cyan"))
    for flag in advice.flags:
        yield Text(f"! {flag.message}", "bold yellow") if flag.severity == "warning" else Text(flag.message)
    belief = advice.belief
    latest = "No score yet" if belief.score is None else f"Latest score {belief.score:g}"
    well = "" if belief.chance_well is None else f", {_percent(belief.chance_well)} likely to be well"
    yield Text(f"{latest}; estimated severity {belief.mean:.1f} ({belief.low:.1f} to {belief.high:.1f}){well}.")
    if advice.usual_action is None and advice.action is None and advice.flags[-1].severity == "note":
        return
    allowed = sorted((each for each in advice.options if each.allowed), key=lambda each: each.action != advice.action)
    if allowed:
        yield _table(allowed, advice, plan)
    for option in (*allowed, *(each for each in advice.options if not each.allowed)):
        yield Text(f"{option.action}{'' if option.allowed else ' (not allowed)'}: {option.reason}", "dim")
    for switch in advice.switches:
        worth = f"{switch.worth:,.4g} {plan.currency}" if switch.worth < 1000 else f"{switch.worth:,.0f} {plan.currency}"
        yield Text(f"Were a point worth {worth.strip()}, not {plan.worth:g}, the plan would be {switch.action}.")


def _table(options: list[Option], advice: Advice, plan: Plan) -> Table:
    money = f" ({plan.currency})" if plan.currency else ""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Option")
    for heading in (f"Net benefit{money}", f"Cost to come{money}", "Chance best", "Usual care"):
        table.add_column(Text(heading), justify="right")
    table.add_column(f"Severity at visit {options[0].course[-1].visit} (90%)", justify="right", min_width=19)
    for option in options:
        end, advised = option.course[-1], option.action == advice.action
        table.add_row(
            Text(f"{'> ' if advised else '= ' if option.tied else '  '}{option.action}"),
            f"{option.net_benefit:,.0f}",
            f"{option.cost:,.0f}",
            _percent(option.chance_best or 0),
            _percent(option.usual or 0),
            f"{end.mean:.1f} ({end.low:.1f} to {end.high:.1f})",
            style="bold" if advised else None,
        )
    return table


def _percent(chance: float) -> str:
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"
