"""What a turn is told."""

from typing import TYPE_CHECKING

from django.utils import timezone

from scheduler import llm
from scheduler.models import Message

if TYPE_CHECKING:
    from scheduler.agent.turn import Turn

GENERAL = (
    "You are the assistant of a scheduler. Be brief. Never say that something is scheduled, sent or done unless a "
    "tool's answer shows it. After starting background work, end your turn: you are woken with its outcome."
)
IN_CHAT = "Use the cron tool for reminders and for anything that should happen later, and tell the user when it will."
SCHEDULED = (
    "This is a scheduled run, and nobody is there to answer questions. Do the work now; don't schedule it again. "
    "Only your last answer, once all background work has finished, is its result, so make that one complete."
)
AS_SUBAGENT = "You are a subagent. Do the task. Only your last answer goes back to the agent that gave it to you."
AGAIN = (
    "The last attempt at this was cut short, and any background work that had not reported was cancelled. "
    "Finish it, without repeating what the tools' answers show to be done.\n\n"
)
CLOCK = "%A %Y-%m-%d %H:%M:%S %z"


def for_turn(turn: "Turn") -> str:
    role = AS_SUBAGENT if turn.conversation.parent_id else IN_CHAT if turn.is_chat else SCHEDULED
    lines = [GENERAL, role, f"The time is now {timezone.now().astimezone(turn.zone):{CLOCK}}."]
    lines.append(f"The user's time zone is {turn.zone.key}.")
    if turn.schedule:
        due = f"{turn.run.scheduled_at.astimezone(turn.zone):{CLOCK}}"
        late = " It is running late." if turn.run.missed else ""
        lines.append(f"This run of job {turn.schedule.pk} was scheduled for {due}.{late}")
    return "\n".join(lines)


def prompt(message: Message) -> str:
    return (AGAIN if message.entered_at else "") + llm.as_read(message)
