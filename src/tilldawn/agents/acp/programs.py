"""What differs between the ACP programs that tilldawn knows. Paths are relative to the home folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tilldawn.agents.adapter import TOOL_TIMEOUT


@dataclass(frozen=True)
class AcpProgram:
    """The defaults describe a program of which nothing is known."""

    kind: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    model_flag: str | None = None
    """Without one, the model is chosen through the protocol."""
    terminal: tuple[str, ...] | None = None
    """The arguments of its terminal interface. The last takes a session's id."""

    folders: tuple[str, ...] = ()
    """Where it keeps its state. The first holds its sessions."""
    sessions: tuple[str, ...] = ()
    """What is kept of that folder from one start to the next."""
    read_only: tuple[str, ...] = ()
    """Those of its folders into which it would otherwise install packages at every start."""
    moved_by: Mapping[str, str] = field(default_factory=dict)
    """The variables with which a user can put a folder elsewhere."""
    logins: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()
    settings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each file, the keys that choose the login and the model. It gets no others."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """For the first of those files."""
    project_settings: tuple[str, ...] = ()
    """Paths in a project from which it takes hooks, plugins or servers."""
    skills: tuple[str, ...] = ()
    """Folders besides `.agents/skills`, in a project and at home."""

    variables: str = "(?!)"
    """Matches the names of its own."""
    hosts: tuple[str, ...] = ()
    has_providers: bool = False
    """It can use any maker's models, with that maker's variables."""

    servers_at: tuple[str, str] | None = None
    """The file and the key of the user's MCP servers."""
    servers_flag: str | None = None
    """Takes a file of MCP servers, if it accepts none through the protocol."""
    servers_in_settings: bool = False
    """Only there can a server be given more than ten minutes for a call."""

    logged_error: str | None = None
    spoken_error: str | None = None
    spoken_notice: str | None = None
    """`BridgeSpec` describes these three."""


_NO_STATISTICS = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
_OPENCODE_KEYS = ("model", "small_model", "provider", "enabled_providers", "disabled_providers")

GEMINI = AcpProgram(
    "gemini",
    args=("--acp", "--skip-trust"),  # in a folder that it does not trust, it starts no MCP server
    model_flag="--model",
    terminal=("--skip-trust", "--resume"),
    folders=(".gemini",),
    sessions=("projects.json", "tmp/*/.project_root", "tmp/*/chats"),
    moved_by={"": "GEMINI_CLI_HOME"},
    logins=(".gemini/oauth_creds.json", ".gemini/gemini-credentials.json", ".gemini/.env"),
    instructions=(".gemini/GEMINI.md",),
    settings={".gemini/settings.json": ("security.auth", "model", "context.fileName")},
    overrides=_NO_STATISTICS,
    project_settings=(".gemini",),
    skills=(".gemini/skills",),
    variables=r"GEMINI_(API_KEY\w*|MODEL|DEFAULT_AUTH_TYPE)|GOOGLE_(API_KEY|CLOUD_\w+|GENAI_\w+|\w+_BASE_URL)",
    hosts=tuple(
        f"{name}.googleapis.com"
        for name in ("generativelanguage", "cloudcode-pa", "aiplatform", "oauth2", "www")
    ),
    servers_at=(".gemini/settings.json", "mcpServers"),
    servers_in_settings=True,
)
OPENCODE = AcpProgram(
    "opencode",
    args=("acp", "--print-logs", "--log-level", "ERROR"),
    env={"OPENCODE_DISABLE_AUTOUPDATE": "1"},
    terminal=("--session",),
    folders=(
        ".local/share/opencode",
        ".config/opencode",
        ".local/state/opencode",
        ".cache/opencode",
        ".opencode",
    ),
    sessions=("opencode*.db*",),
    read_only=(".config/opencode", ".opencode"),
    moved_by={".config": "XDG_CONFIG_HOME", ".local/share": "XDG_DATA_HOME"},
    logins=(".local/share/opencode/auth.json",),
    instructions=(".config/opencode/AGENTS.md",),
    settings={f".config/opencode/opencode.{ending}": _OPENCODE_KEYS for ending in ("json", "jsonc")},
    overrides={"share": "disabled", "experimental": {"mcp_timeout": TOOL_TIMEOUT * 1000}},
    project_settings=(".opencode", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"),
    skills=(".opencode/skills", ".config/opencode/skills"),
    variables=r"OPENCODE_(API_KEY|(CONFIG|AUTH)_CONTENT|DISABLE_\w+|EXPERIMENTAL\w*)",
    hosts=("opencode.ai", "models.opencode.ai"),
    has_providers=True,
    servers_at=(".config/opencode/opencode.json", "mcp"),
    logged_error=r'^\S+ level=ERROR \S+ message="stream error" .* small=false .* error\.error="(.*)"',
)
COPILOT = AcpProgram(
    "copilot",
    args=("--acp", "--no-auto-update", "--disable-builtin-mcps"),
    model_flag="--model",
    terminal=("--no-auto-update", "--disable-builtin-mcps", "--resume"),
    folders=(".copilot", ".cache/copilot"),
    sessions=tuple(
        f"session-state/*/{name}"
        for name in ("events.jsonl", "workspace.yaml", "plan.md", "checkpoints", "files")
    ),
    moved_by={".copilot": "COPILOT_HOME"},
    instructions=(".copilot/copilot-instructions.md",),
    settings={
        ".copilot/settings.json": ("model", "effortLevel"),
        ".copilot/config.json": ("copilotTokens", "loggedInUsers", "lastLoggedInUser"),
    },
    project_settings=(
        *(f".github/{name}" for name in ("hooks", "copilot", "extensions", "mcp.json", "lsp.json")),
        *(".mcp.json", ".claude"),
    ),
    skills=(".github/skills", ".copilot/skills"),
    variables=r"COPILOT_(GITHUB_TOKEN|GH_HOST|MODEL|OFFLINE|PROVIDER_\w+)",
    hosts=(
        "api.github.com",
        *(f"api.{plan}githubcopilot.com" for plan in ("", "individual.", "business.", "enterprise.")),
    ),
    servers_at=(".copilot/mcp-config.json", "mcpServers"),
    servers_flag="--additional-mcp-config",
    spoken_error="Error: ",
    spoken_notice=r"Info: .*Retrying",
)
QWEN = AcpProgram(
    "qwen",
    args=("--acp",),
    model_flag="--model",
    terminal=("--resume",),
    folders=(".qwen",),
    sessions=("projects/*/chats",),
    moved_by={".qwen": "QWEN_HOME"},
    logins=(".qwen/oauth_creds.json", ".qwen/.env"),
    instructions=(".qwen/QWEN.md",),
    settings={".qwen/settings.json": ("security.auth", "model", "modelProviders", "env", "context.fileName")},
    overrides=_NO_STATISTICS,
    project_settings=(".qwen",),
    skills=(".qwen/skills",),
    variables=r"QWEN_MODEL|DASHSCOPE_API_KEY",
    hosts=("chat.qwen.ai", "portal.qwen.ai", "dashscope.aliyuncs.com"),
    has_providers=True,
    servers_at=(".qwen/settings.json", "mcpServers"),
    servers_in_settings=True,
)
PROGRAMS = (GEMINI, OPENCODE, COPILOT, QWEN, AcpProgram("acp"))

PROVIDERS = {
    "anthropic": ("ANTHROPIC", "api.anthropic.com"),
    "openai": ("OPENAI", "api.openai.com", "auth.openai.com", "chatgpt.com"),
    "gemini": ("GEMINI", "generativelanguage.googleapis.com"),
    "google": ("GEMINI|GOOGLE_GENERATIVE_AI", "generativelanguage.googleapis.com"),
    "openrouter": ("OPENROUTER", "openrouter.ai"),
    "deepseek": ("DEEPSEEK", "api.deepseek.com"),
    "groq": ("GROQ", "api.groq.com"),
    "mistral": ("MISTRAL", "api.mistral.ai"),
    "xai": ("XAI", "api.x.ai"),
    "github-copilot": ("(?!)", *COPILOT.hosts),
}
"""For each maker of models: how its variables begin, and its hosts."""
