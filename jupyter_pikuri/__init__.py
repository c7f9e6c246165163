"""An LLM agent that works in your notebook, on your live data."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .agent.configurator import Configurator as Configurator
    from .agent.configurator import Extension as Extension
    from .agent.controls import Budget as Budget
    from .agent.controls import Cancellable as Cancellable
    from .agent.controls import Interloper as Interloper
    from .agent.controls import StepLimit as StepLimit
    from .agent.core import Agent as Agent
    from .agent.events import AttemptRecord as AttemptRecord
    from .agent.listeners import InMemoryListener as InMemoryListener
    from .agent.listeners import RateLimitedListener as RateLimitedListener
    from .agent.listeners import TerminalListener as TerminalListener
    from .agent.listeners import TokenLogListener as TokenLogListener
    from .agent.manifests import AgentType as AgentType
    from .agent.manifests import Persona as Persona
    from .agent.model import ModelError as ModelError
    from .agent.result import TurnEnded as TurnEnded
    from .agent.result import TurnResult as TurnResult
    from .agent.thinker import Thinker as Thinker
    from .agent.tool import Tool as Tool
    from .agent.tool import ToolContext as ToolContext
    from .agent.tool import ToolError as ToolError
    from .agent.tool import ToolResult as ToolResult
    from .agent.tool import tool as tool
    from .agent.working import WorkingMemory as WorkingMemory
    from .config import AgentConfig as AgentConfig
    from .conversations.store import MessageStore as MessageStore
    from .extensions.flow_selector import FlowSelector as FlowSelector
    from .extensions.guard import NOOP_GUARD as NOOP_GUARD
    from .extensions.guard import Blocked as Blocked
    from .extensions.guard import SecurityGuard as SecurityGuard
    from .extensions.mcp.checks import Synthesizer as Synthesizer
    from .extensions.mcp.checks import Verifier as Verifier
    from .extensions.mcp.config import ServerConfig as ServerConfig
    from .extensions.mcp.tools import McpTools as McpTools
    from .extensions.memory.enhancer import MessageEnhancer as MessageEnhancer
    from .extensions.memory.stores import EpisodicMemory as EpisodicMemory
    from .extensions.memory.stores import SemanticMemory as SemanticMemory
    from .extensions.memory.summarizer import ConversationSummarizer as ConversationSummarizer
    from .extensions.registry import ToolRegistry as ToolRegistry
    from .extensions.scripts.orchestrator import ToolOrchestrator as ToolOrchestrator
    from .extensions.sub_agents import SubAgents as SubAgents
    from .extensions.tracing import AgentLogger as AgentLogger
    from .factory import build_agent as build_agent
    from .models.transport import Transport as Transport
    from .notebook.summaries import register_summary as register_summary
    from .sandbox.pool import SandboxPool as SandboxPool
    from .settings import Settings as Settings

__version__ = "0.1.0"

# Loaded on first use: the model host and the kernel each need only their own half.
_EXPORTS = {
    "agent.configurator": ("Configurator", "Extension"),
    "agent.controls": ("Budget", "Cancellable", "Interloper", "StepLimit"),
    "agent.core": ("Agent",),
    "agent.listeners": (
        "InMemoryListener",
        "RateLimitedListener",
        "TerminalListener",
        "TokenLogListener",
    ),
    "agent.model": ("ModelError",),
    "agent.result": ("TurnEnded", "TurnResult"),
    "agent.tool": ("Tool", "ToolContext", "ToolError", "ToolResult", "tool"),
    "agent.manifests": ("AgentType", "Persona"),
    "agent.working": ("WorkingMemory",),
    "config": ("AgentConfig",),
    "extensions.sub_agents": ("SubAgents",),
    "settings": ("Settings",),
    "agent.thinker": ("Thinker",),
    "extensions.flow_selector": ("FlowSelector",),
    "extensions.mcp.checks": ("Synthesizer", "Verifier"),
    "extensions.mcp.config": ("ServerConfig",),
    "extensions.mcp.tools": ("McpTools",),
    "conversations.store": ("MessageStore",),
    "extensions.guard": ("NOOP_GUARD", "Blocked", "SecurityGuard"),
    "extensions.memory.enhancer": ("MessageEnhancer",),
    "extensions.memory.stores": ("EpisodicMemory", "SemanticMemory"),
    "extensions.memory.summarizer": ("ConversationSummarizer",),
    "extensions.registry": ("ToolRegistry",),
    "extensions.scripts.orchestrator": ("ToolOrchestrator",),
    "extensions.tracing": ("AgentLogger",),
    "sandbox.pool": ("SandboxPool",),
    "agent.events": ("AttemptRecord",),
    "factory": ("build_agent",),
    "models.transport": ("Transport",),
    "notebook.summaries": ("register_summary",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]


def load_ipython_extension(shell: InteractiveShell) -> None:
    from .ipython.magics import load

    load(shell)


def _serve_frontend(shell: InteractiveShell) -> None:
    """What the JupyterLab extension runs in the kernel."""
    from .ipython.magics import serve_frontend

    serve_frontend(shell)


def _jupyter_labextension_paths() -> list[dict[str, str]]:
    return [{"src": "labextension", "dest": "jupyter_pikuri"}]


def unload_ipython_extension(shell: InteractiveShell) -> None:
    from .ipython.magics import unload

    unload(shell)
