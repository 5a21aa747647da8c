"""What each route of the gateway owes another team, and a caller with no key."""

from dataclasses import dataclass, field

from tenants import INITIALIZE


@dataclass
class Call:
    """`line` is a method and a path. In it, the body and the headers, <name> is the owner's."""

    line: str
    body: object = None
    headers: dict = field(default_factory=dict)
    stranger: int = 404
    anonymous: int = 401
    owner: int | None = None  # by default, any success
    lists: bool = False  # the owner's reply must name something of the owner's


def listing(line):
    return Call(line, stranger=200, lists=True)


def own(line, status, body=None):
    """It names nothing, so it acts on the caller's own team."""
    return Call(line, body, stranger=status, owner=status)


def keyless(line, status, **options):
    """An API key makes no difference to it."""
    return Call(line, stranger=status, anonymous=status, owner=status, **options)


def traffic(line, port, status, sandbox="<running>"):
    return keyless(line, status, headers={"E2b-Sandbox-Id": sandbox, "E2b-Sandbox-Port": port})


V1 = "/areia/v1"
MINUTES = {"timeout": 900}
MOUNT = {"templateID": "base", "volumeMounts": [{"name": "<workspace_name>", "path": "/w"}]}
SESSION = {"Mcp-Session-Id": "<mcp_session>"}
CHAT = {"model": "coder", "messages": [{"role": "user", "content": "Hello"}]}

# The owner takes the same walk last, in this order, so what destroys comes late.
WALK = [
    listing("GET /sandboxes"),
    listing("GET /v2/sandboxes?state=running,paused"),
    listing(f"GET {V1}/sandboxes?state=running,paused,ended"),
    listing("GET /sandboxes/metrics?sandbox_ids=<running>"),
    listing("GET /snapshots"),
    listing("GET /snapshots?name=<team>/<snapshot>&sandboxID=<ended>"),
    listing("GET /templates"),
    listing("GET /v2/templates"),
    listing(f"GET {V1}/builds"),
    listing("GET /volumes"),
    listing("GET /secrets"),
    listing(f"GET {V1}/tasks"),
    listing(f"GET {V1}/keys"),
    listing(f"GET {V1}/audit"),
    listing(f"GET {V1}/credits"),
    listing(f"GET {V1}/credits/usage?by=key,task"),
    listing(f"GET {V1}/credits/export"),
    listing(f"GET {V1}/console/session"),
    own("GET /default-templates", 200),
    own(f"GET {V1}/models", 200),
    own("GET /v1/models", 200),
    own("GET /v1/models/{coder}", 200),
    own("POST /v1/chat/completions", 200, CHAT),
    own("POST /v3/templates", 202, {"name": "new"}),
    own("POST /volumes", 201, {"name": "new", "sizeMB": 16}),
    own("POST /secrets", 201, {"name": "new", "value": "x"}),
    own(f"POST {V1}/keys", 201),
    own(f"POST {V1}/console/links", 201),
    own(f"DELETE {V1}/console/session", 400),
    own("POST /mcp", 200, INITIALIZE),
    keyless("GET /health", 200),
    keyless(f"GET {V1}/openapi.yaml", 200),
    keyless("GET /", 302),
    keyless("GET /console", 302),
    keyless("GET /console/{index.html}", 200),
    keyless("GET /console/{terminal}/{xterm.js}", 200),
    keyless("GET /metrics", 401),
    keyless(f"POST {V1}/console/session", 401),
    keyless("GET /areia/node/signer", 404),
    keyless("POST /areia/node/signer", 404),
    keyless("POST /areia/node/secrets/<team_id>", 404),
    keyless(f"PUT {V1}/uploads/<team_id>/<upload>?expires=9999999999999&signature=x", 403),
    keyless("GET /volumecontent/<workspace>/dir?path=/", 401),
    traffic("GET /files?path=/etc/hostname", "49983", 401),
    traffic("GET /files?path=/etc/hostname", "49983", 401, "<paused>"),
    traffic("POST /process.Process/List", "49983", 401),
    traffic("POST /execute", "49999", 403),
    traffic("GET /", "8000", 403),
    *(
        Call(f"GET {path}")
        for sandbox in ("<running>", "<paused>", "<ended>")
        for path in (
            f"/sandboxes/{sandbox}/logs",
            f"/v2/sandboxes/{sandbox}/logs",
            f"/sandboxes/{sandbox}/metrics",
            f"/unstable/sandboxes/{sandbox}/record",
            f"{V1}/sandboxes/{sandbox}",
            f"{V1}/sandboxes/{sandbox}/network",
            f"{V1}/sandboxes/{sandbox}/receipt",
        )
    ),
    Call("GET /sandboxes/<running>"),
    Call("GET /sandboxes/<paused>"),
    Call("POST /sandboxes/<running>/timeout", MINUTES),
    Call("POST /sandboxes/<running>/refreshes"),
    Call("PUT /sandboxes/<running>/network", {}),
    Call("PUT /sandboxes/<paused>/paused-retention", {"pausedRetentionSeconds": 3600}),
    Call("POST /sandboxes/<paused>/resume", MINUTES),
    Call("POST /sandboxes/<paused>/connect", MINUTES),
    Call("POST /v2/sandboxes/<paused>/connect", MINUTES),
    Call("POST /sandboxes/<running>/snapshots", {"memory": False}),
    Call("POST /sandboxes/<running>/fork", {"count": 0}, owner=400),
    Call("POST /sandboxes/<running>/pause"),
    Call("DELETE /sandboxes/<running>"),
    Call("DELETE /sandboxes/<paused>"),
    Call("GET /templates/<template>"),
    Call("GET /v2/templates/<template>"),
    Call("GET /templates/aliases/<template_name>"),
    Call("GET /templates/<template>/tags"),
    Call("GET /templates/<template>/builds"),
    Call("GET /templates/<template>/builds/<build>/status"),
    Call("GET /templates/<template>/builds/<build>/logs"),
    Call("GET /templates/<template>/files/<upload>"),
    Call("POST /templates/tags", {"target": "<team>/<template_name>", "tags": ["v1"]}),
    Call("DELETE /templates/tags", {"name": "<template>", "tags": ["v1"]}),
    Call("PATCH /templates/<template>", {"public": False}),
    Call("PATCH /v2/templates/<template>", {"public": False}),
    Call("POST /v2/templates/<template>/builds/<waiting>", {"fromTemplate": "base"}),
    Call("DELETE /templates/<spare_template>"),
    Call("POST /sandboxes", {"templateID": "<template>"}),
    Call("POST /v2/sandboxes", {"templateID": "<team>/<snapshot>"}),
    Call("POST /v2/sandboxes", {"templateID": "<build>"}, owner=404),
    Call("GET /secrets/<secret>"),
    Call("POST /secrets/<secret_name>", {"value": "changed"}),
    Call(
        "POST /v2/sandboxes",
        {"templateID": "base", "metadata": {"areia.secrets": "X=<secret_name>"}},
        stranger=400,
    ),
    Call("DELETE /secrets/<secret>"),
    Call(f"GET {V1}/tasks/<task>"),
    Call(f"GET {V1}/tasks/<task>/events"),
    Call(f"GET {V1}/tasks/<task>/files/{{1}}"),
    Call(f"GET {V1}/tasks/<task>/requests/{{1}}"),
    Call(f"POST {V1}/tasks/<task>/cancel"),
    Call(f"POST {V1}/tasks", {"prompt": "more", "continue": "<task>"}),
    Call(f"DELETE {V1}/tasks/<task>"),
    Call("GET /volumes/<workspace>"),
    Call(f"PATCH {V1}/workspaces/<workspace>", {"sizeMB": 32}),
    Call(f"GET {V1}/workspaces/<workspace>/checkpoints"),
    Call(f"POST {V1}/workspaces/<workspace>/checkpoints", {"name": "second"}),
    Call(f"POST {V1}/workspaces/<workspace>/checkpoints/<checkpoint>/restore"),
    Call(f"DELETE {V1}/workspaces/<workspace>/checkpoints/<checkpoint>"),
    Call(f"POST {V1}/jobs", {"command": "true", "workspace": "<workspace>"}),
    Call("POST /v2/sandboxes", MOUNT, stranger=400),
    Call("DELETE /volumes/<workspace>", owner=409),
    Call("POST /mcp", {"jsonrpc": "2.0", "id": 2, "method": "tools/list"}, SESSION),
    Call("DELETE /mcp", None, SESSION),
    Call(f"DELETE {V1}/keys/<key_id>"),
]
