"""Agents: the cron tool, and turns of a language model that run on the engine."""

from scheduler.agent.cron import cron_tool
from scheduler.agent.toolbox import Answer, tool

__all__ = ["Answer", "cron_tool", "tool"]
