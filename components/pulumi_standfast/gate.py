"""Fails the program unless it is safe for Pulumi to delete what the program no longer contains.

Pulumi deletes nothing after a failed program, whatever its flags. A failed resource is not enough:
`--continue-on-error` goes on past one, and `--target` never runs it.
"""

import pulumi

from pulumi_standfast.errors import Problem, RefusedError
from pulumi_standfast.planning.history import Outcome
from pulumi_standfast.planning.roster import Roster
from pulumi_standfast.program import Program, known, reported


def gate(roster: Roster, retirement: pulumi.Output[str], *, held: bool) -> pulumi.Output[bool]:
    """Resolves when the cluster's steps are over: to whether they finished this revision."""
    program = Program.current()
    program.track(known(retirement))

    async def decide() -> bool:
        text = await known(retirement)
        outcome = Outcome.load(text) if text else None
        if outcome and outcome.completes(roster):
            return True
        if held or (outcome is None and pulumi.runtime.is_dry_run()):
            return False
        going = [node.name for node in roster.leaving if not node.retired]
        if outcome and outcome.problem and outcome.revision == roster.revision:
            problem = outcome.problem
        elif going:
            problem = Problem.of(
                RefusedError(
                    f"this update did not retire {', '.join(going)}, so no machine is deleted. Mend what "
                    "failed, if anything did, and run the update again without --target."
                )
            )
        else:
            return False
        await program.let_others_finish()
        with reported():
            raise problem.but(message=f"{roster.cluster}: {problem.message}").error()

    return pulumi.Output.from_input(decide())
