"""Agents: the cron tool, and turns of a language model that run on the engine."""

from scheduler.agent.toolbox import tool

__all__ = ["tool"]
