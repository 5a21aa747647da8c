openapi: 3.1.0
info:
  title: Areia
  version: "1"
  description: |
    What Areia adds to E2B's API. Sandboxes, volumes, secrets and templates are made through E2B's
    own routes, and `/v1` is OpenAI's.

    A key sees only its team. What belongs to another team is a 404, like what never existed.
    Later releases may add members to replies and types of event, so ignore those that you do not
    know. In a request, `null` counts as a missing member. Amounts are credits, with up to six
    decimals. In a stream, `x-itemSchema` describes each line or each event's `data`.
servers:
  - url: /
security:
  - key: []
  - bearer: []

paths:
  /areia/v1/openapi.yaml:
    get:
      operationId: getDocument
      summary: This document
      tags: [Server]
      security: []
      responses:
        "200":
          description: The document of the running release
          content: { application/yaml: {} }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/jobs:
    post:
      operationId: runJob
      summary: Run one program in a fresh sandbox
      description: Once the inputs are in, the status is 200, and `exit` reports any failure.
      tags: [Jobs]
      parameters:
        - $ref: "#/components/parameters/WorkspaceKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/JobRequest" }
            example: { command: "sort n >/out/n", files: { "n": { text: "b\na\n" } }, workspace: false }
          application/vnd.areia.job+tar:
            schema: { $ref: "#/components/schemas/RequestWithArchive" }
      responses:
        "200":
          description: One event a line, from `start` to `exit`
          content:
            application/x-ndjson:
              x-itemSchema: { $ref: "#/components/schemas/JobEvent" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "402": { $ref: "#/components/responses/NoCredits" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/AtLimit" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/tasks:
    post:
      operationId: startTask
      summary: Have a model work on files in a fresh sandbox
      tags: [Tasks]
      parameters:
        - $ref: "#/components/parameters/WorkspaceKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/TaskRequest" }
            example: { prompt: add them up, files: { n.csv: { text: "n\n1\n2\n" } } }
          application/vnd.areia.job+tar:
            schema: { $ref: "#/components/schemas/RequestWithArchive" }
      responses:
        "201":
          description: The inputs are in, and the task runs
          content: { application/json: { schema: { $ref: "#/components/schemas/TaskSummary" } } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "402": { $ref: "#/components/responses/NoCredits" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/AtLimit" }
        default: { $ref: "#/components/responses/Failure" }
    get:
      operationId: listTasks
      summary: List tasks, newest first
      tags: [Tasks]
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/NextToken"
      responses:
        "200":
          description: A page
          headers: { X-Next-Token: { $ref: "#/components/headers/NextToken" } }
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/TaskSummary" } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/tasks/{taskID}:
    parameters:
      - $ref: "#/components/parameters/TaskID"
    get:
      operationId: getTask
      summary: A task, with all that it has done so far
      tags: [Tasks]
      responses:
        "200":
          description: The task
          content: { application/json: { schema: { $ref: "#/components/schemas/Task" } } }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: deleteTask
      summary: Delete a task that has ended from the history
      tags: [Tasks]
      responses:
        "204": { description: Its outputs stay in the workspace }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/tasks/{taskID}/cancel:
    parameters:
      - $ref: "#/components/parameters/TaskID"
    post:
      operationId: cancelTask
      summary: Ask a task to stop
      tags: [Tasks]
      responses:
        "204": { description: "If it still runs, it saves its outputs and ends as `cancelled`" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/tasks/{taskID}/events:
    parameters:
      - $ref: "#/components/parameters/TaskID"
    get:
      operationId: followTask
      summary: Replay a task's events, and follow them to `end`
      tags: [Tasks]
      parameters:
        - name: after
          in: query
          description: Skips the events up to this `id`
          schema: { type: integer, minimum: 0, maximum: 2147483647 }
        - name: Last-Event-ID
          in: header
          description: Takes the place of `after`
          schema: { type: integer, minimum: 0, maximum: 2147483647 }
      responses:
        "200":
          description: Server-sent events, whose `id` counts from 1. A comment comes every 15 s.
          content:
            text/event-stream:
              x-itemSchema: { $ref: "#/components/schemas/TaskEvent" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/tasks/{taskID}/files/{number}:
    parameters:
      - $ref: "#/components/parameters/TaskID"
      - $ref: "#/components/parameters/Number"
    get:
      operationId: getTaskFile
      summary: Download an output
      description: One that has no copy in the history is a 404 once it changes in the workspace.
      tags: [Tasks]
      parameters:
        - $ref: "#/components/parameters/WorkspaceKey"
      responses:
        "200":
          description: The file
          headers: { Content-Disposition: { $ref: "#/components/headers/Attachment" } }
          content: { application/octet-stream: {} }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/tasks/{taskID}/requests/{number}:
    parameters:
      - $ref: "#/components/parameters/TaskID"
      - $ref: "#/components/parameters/Number"
    get:
      operationId: getTaskRequest
      summary: What went to a model's provider
      tags: [Tasks]
      responses:
        "200":
          description: The body, in the provider's format
          content: { application/json: { schema: { type: object, additionalProperties: true } } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/sandboxes:
    get:
      operationId: listSandboxes
      summary: List sandboxes, also those that have ended
      tags: [Sandboxes]
      parameters:
        - name: state
          in: query
          description: By default, running and paused
          explode: false
          schema: { type: array, items: { $ref: "#/components/schemas/SandboxState" } }
        - name: metadata
          in: query
          description: URL-encoded pairs that must all match, such as `user=ana&app=web`
          schema: { type: string }
        - { name: template, in: query, schema: { type: string } }
        - { name: startedAfter, in: query, schema: { $ref: "#/components/schemas/Time" } }
        - { name: order, in: query, schema: { enum: [desc, asc], default: desc } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/NextToken"
      responses:
        "200":
          description: A page, in the order of their starts
          headers: { X-Next-Token: { $ref: "#/components/headers/NextToken" } }
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Sandbox" } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/sandboxes/{sandboxID}:
    parameters:
      - $ref: "#/components/parameters/SandboxID"
    get:
      operationId: getSandbox
      summary: A sandbox's details, also after its end
      tags: [Sandboxes]
      responses:
        "200":
          description: The details
          content: { application/json: { schema: { $ref: "#/components/schemas/SandboxDetails" } } }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/sandboxes/{sandboxID}/network:
    parameters:
      - $ref: "#/components/parameters/SandboxID"
    get:
      operationId: getNetworkRecord
      summary: The hosts that a sandbox reached or was refused
      tags: [Sandboxes]
      responses:
        "200":
          description: The record
          content: { application/json: { schema: { $ref: "#/components/schemas/NetworkRecord" } } }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/sandboxes/{sandboxID}/receipt:
    parameters:
      - $ref: "#/components/parameters/SandboxID"
    get:
      operationId: getReceipt
      summary: What a sandbox did
      description: Right after a kill this waits up to 15 s for the list of files, and then is a 503.
      tags: [Sandboxes]
      responses:
        "200":
          description: The receipt
          content: { application/json: { schema: { $ref: "#/components/schemas/Receipt" } } }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/workspaces/{workspace}:
    parameters:
      - $ref: "#/components/parameters/Workspace"
    patch:
      operationId: growWorkspace
      summary: Make a workspace larger
      tags: [Workspaces]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sizeMB]
              properties:
                sizeMB:
                  type: integer
                  minimum: 16
                  maximum: 4194304
                  description: At least its size now, and at most the team's limit for a disk
      responses:
        "200":
          description: The workspace
          content: { application/json: { schema: { $ref: "#/components/schemas/Workspace" } } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/AtLimit" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/workspaces/{workspace}/checkpoints:
    parameters:
      - $ref: "#/components/parameters/Workspace"
    post:
      operationId: createCheckpoint
      summary: Keep a copy of a workspace as it is now
      tags: [Workspaces]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                name: { type: [string, "null"], description: "By default, `at-` and the time" }
      responses:
        "201":
          description: The checkpoint
          content: { application/json: { schema: { $ref: "#/components/schemas/Checkpoint" } } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/AtLimit" }
        default: { $ref: "#/components/responses/Failure" }
    get:
      operationId: listCheckpoints
      summary: List a workspace's checkpoints
      tags: [Workspaces]
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Checkpoint" } }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/workspaces/{workspace}/checkpoints/{checkpoint}:
    parameters:
      - $ref: "#/components/parameters/Workspace"
      - $ref: "#/components/parameters/Checkpoint"
    delete:
      operationId: deleteCheckpoint
      summary: Delete a checkpoint
      tags: [Workspaces]
      responses:
        "204": { description: It is gone }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/workspaces/{workspace}/checkpoints/{checkpoint}/restore:
    parameters:
      - $ref: "#/components/parameters/Workspace"
      - $ref: "#/components/parameters/Checkpoint"
    post:
      operationId: restoreCheckpoint
      summary: Put a workspace back to a checkpoint
      tags: [Workspaces]
      responses:
        "200":
          description: The workspace
          content: { application/json: { schema: { $ref: "#/components/schemas/Workspace" } } }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/builds:
    get:
      operationId: listBuilds
      summary: List the builds of all the team's templates
      tags: [Templates]
      parameters:
        - name: statuses
          in: query
          explode: false
          schema: { type: array, items: { $ref: "#/components/schemas/BuildStatus" } }
        - name: tags
          in: query
          explode: false
          schema: { type: array, items: { type: string } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/NextToken"
      responses:
        "200":
          description: A page
          headers: { X-Next-Token: { $ref: "#/components/headers/NextToken" } }
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Build" } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/uploads/{teamID}/{hash}:
    put:
      operationId: uploadBuildFiles
      summary: Send the files of a build's step
      description: "`GET /templates/ID/files/HASH` gives the whole link, which lasts an hour."
      tags: [Templates]
      security: []
      parameters:
        - { name: teamID, in: path, required: true, schema: { type: string } }
        - { name: hash, in: path, required: true, schema: { type: string, pattern: "^[A-Za-z0-9_-]+$" } }
        - { name: expires, in: query, required: true, schema: { type: integer, format: int64, minimum: 0 } }
        - { name: signature, in: query, required: true, schema: { type: string } }
      requestBody:
        required: true
        description: A tar archive, which may be compressed
        content: { application/octet-stream: { schema: { type: string, format: binary } } }
      responses:
        "200": { description: It is on the disk }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/models:
    get:
      operationId: listModels
      summary: The server's models, their prices, and the rules of `auto`
      tags: [Models]
      responses:
        "200":
          description: The same for every team
          content:
            application/json:
              schema:
                type: object
                required: [models, rules]
                properties:
                  models: { type: array, items: { $ref: "#/components/schemas/Model" } }
                  rules: { type: array, items: { $ref: "#/components/schemas/ModelRule" } }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/credits:
    get:
      operationId: getCredits
      summary: The balance, the caps and the prices of sandbox time
      tags: [Credits]
      responses:
        "200":
          description: The team's account
          content: { application/json: { schema: { $ref: "#/components/schemas/Credits" } } }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/credits/usage:
    get:
      operationId: getUsage
      summary: Sums of what was spent, over 1 to 366 days of UTC
      tags: [Credits]
      parameters:
        - name: by
          in: query
          explode: false
          schema: { type: array, items: { enum: [day, model, key, task] }, default: [day] }
        - name: from
          in: query
          description: By default, 29 days before `to`
          schema: { $ref: "#/components/schemas/Day" }
        - name: to
          in: query
          description: By default, today
          schema: { $ref: "#/components/schemas/Day" }
      responses:
        "200":
          description: The report
          content: { application/json: { schema: { $ref: "#/components/schemas/UsageReport" } } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/credits/export:
    get:
      operationId: exportLedger
      summary: Every entry of the ledger
      tags: [Credits]
      responses:
        "200":
          description: >-
            CSV with the columns number, time, kind, item, key, task, added, charged, unmetered,
            input_tokens, output_tokens and sandbox_ms
          headers: { Content-Disposition: { $ref: "#/components/headers/Attachment" } }
          content: { text/csv: {} }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/audit:
    get:
      operationId: listAudit
      summary: The team's part of the audit log, oldest first
      tags: [Keys]
      parameters:
        - $ref: "#/components/parameters/Limit"
        - name: nextToken
          in: query
          description: Skips the entries up to this `number`
          schema: { type: integer, format: int64, minimum: 0 }
      responses:
        "200":
          description: A page
          headers: { X-Next-Token: { $ref: "#/components/headers/NextToken" } }
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/AuditEntry" } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/keys:
    get:
      operationId: listKeys
      summary: List the team's keys that are in force
      tags: [Keys]
      responses:
        "200":
          description: All of them, oldest first
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, label, createdAt, madeBy]
                  properties:
                    id: { type: string }
                    label: { type: string }
                    createdAt: { $ref: "#/components/schemas/Time" }
                    madeBy: { type: [string, "null"], description: A key's id; null for the operator }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }
    post:
      operationId: createKey
      summary: Make a key
      description: Only a key that the operator issued can, and it has at most 100 in force.
      tags: [Keys]
      requestBody:
        content:
          application/json:
            schema: { type: object, properties: { label: { type: [string, "null"] } } }
      responses:
        "201":
          description: The key, which is never shown again
          content:
            application/json:
              schema:
                type: object
                required: [id, label, key]
                properties:
                  id: { type: string }
                  label: { type: string }
                  key: { type: string, pattern: "^e2b_[0-9a-f]{40}$" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "409": { $ref: "#/components/responses/Conflict" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/keys/{keyID}:
    delete:
      operationId: revokeKey
      summary: Revoke the calling key, or one that it made
      tags: [Keys]
      parameters:
        - { name: keyID, in: path, required: true, schema: { type: string } }
      responses:
        "204": { description: It no longer works }
        "401": { $ref: "#/components/responses/NoKey" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/console/links:
    post:
      operationId: createConsoleLink
      summary: Make a one-time code that signs in to the console
      description: It takes a key, and not a session.
      tags: [Console]
      responses:
        "201":
          description: The code
          content:
            application/json:
              schema:
                type: object
                required: [code, expiresAt]
                properties:
                  code: { type: string }
                  expiresAt: { $ref: "#/components/schemas/Time" }
        "401": { $ref: "#/components/responses/NoKey" }
        "403": { $ref: "#/components/responses/Forbidden" }
        default: { $ref: "#/components/responses/Failure" }

  /areia/v1/console/session:
    post:
      operationId: startSession
      summary: Trade a one-time code for a session
      tags: [Console]
      security:
        - code: []
      responses:
        "201":
          description: The token stands for the key that made the code
          content:
            application/json:
              schema:
                type: object
                required: [token, expiresAt]
                properties:
                  token: { type: string }
                  expiresAt: { $ref: "#/components/schemas/Time" }
        "401": { $ref: "#/components/responses/NoKey" }
        "403": { $ref: "#/components/responses/Forbidden" }
        default: { $ref: "#/components/responses/Failure" }
    get:
      operationId: getSession
      summary: Whose key or session this is
      tags: [Console]
      responses:
        "200":
          description: The caller
          content:
            application/json:
              schema:
                type: object
                required: [team, keyID, makesKeys, domain, version]
                properties:
                  team: { type: string }
                  keyID: { type: string }
                  makesKeys: { type: boolean }
                  domain: { type: string, description: A sandbox's port is at PORT-ID.DOMAIN }
                  version: { type: string }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }
    delete:
      operationId: endSession
      summary: End the calling session
      tags: [Console]
      responses:
        "204": { description: Its token no longer works }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/NoKey" }
        default: { $ref: "#/components/responses/Failure" }

components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-API-Key }
    bearer: { type: http, scheme: bearer, description: "A key, or a session of the console" }
    code: { type: http, scheme: bearer, description: A one-time code }

  parameters:
    SandboxID: { name: sandboxID, in: path, required: true, schema: { type: string } }
    TaskID: { name: taskID, in: path, required: true, schema: { type: string } }
    Number:
      name: number
      in: path
      required: true
      schema: { type: integer, minimum: 1, maximum: 2147483647 }
    Workspace:
      name: workspace
      in: path
      required: true
      description: Its name or id
      schema: { type: string }
    Checkpoint:
      name: checkpoint
      in: path
      required: true
      description: Its name or id
      schema: { type: string }
    Limit:
      name: limit
      in: query
      schema: { type: integer, minimum: 1, maximum: 100, default: 100 }
    NextToken:
      name: nextToken
      in: query
      description: The last page's `X-Next-Token`
      schema: { type: string }
    WorkspaceKey:
      name: X-Areia-Workspace-Key
      in: header
      description: The customer key of a workspace that has one
      schema: { type: string }

  headers:
    NextToken: { description: Present if there is another page, schema: { type: string } }
    Attachment: { required: true, schema: { type: string, pattern: "^attachment; " } }

  responses:
    Invalid:
      description: The request is malformed, or asks for more than the team's limits
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    NoKey:
      description: The key, session or code is missing, wrong or no longer in force
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    NoCredits:
      description: The balance or a cap is spent
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Forbidden:
      description: The caller may not do this, or a workspace's key or a link is wrong
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    NotFound:
      description: The team has nothing of that name
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Conflict:
      description: It exists already, or is in use
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    TooLarge:
      description: The request is above a limit, which the message names
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    AtLimit:
      description: The team has as many as it may
      headers: { Retry-After: { required: true, schema: { type: integer } } }
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Failure:
      description: >-
        Any route may answer 400 to a malformed URL or body, 403 to a session used from another
        page, 413 to a large body, 500 for a fault, 501 for what the server lacks, 503 with
        `Retry-After` while it is busy, and 507 when its disk is full.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }

  schemas:
    Error:
      type: object
      required: [code, message]
      properties:
        code: { type: integer, minimum: 400, maximum: 599, description: The HTTP status }
        message: { type: string }
    Time: { type: string, format: date-time }
    Day: { type: string, format: date }
    Count: { type: integer, format: int64, minimum: 0 }
    Amount: { type: number, minimum: 0 }
    Texts: { type: array, items: { type: string } }
    OptionalTexts: { type: [array, "null"], items: { type: string } }

    RequestWithArchive:
      type: string
      format: binary
      description: The JSON request on one line, and then a tar archive of inputs
    JobSetting:
      type: object
      description: What jobs and tasks share. The JSON is at most 16 MiB.
      properties:
        files:
          type: [object, "null"]
          description: The inputs by their relative paths, which have no `.` or `..`
          additionalProperties:
            type: object
            minProperties: 1
            maxProperties: 1
            additionalProperties: false
            properties:
              text: { type: string }
              base64: { type: string, contentEncoding: base64 }
        writable:
          type: [boolean, array, "null"]
          items: { type: string }
          description: Which inputs of the top level may be changed
        apt: { $ref: "#/components/schemas/OptionalTexts" }
        pip: { $ref: "#/components/schemas/OptionalTexts" }
        npm: { $ref: "#/components/schemas/OptionalTexts" }
        workspace:
          description: Where outputs are saved; `default` unless it is given
          anyOf: [{ type: [string, "null"] }, { const: false }]
        timeout:
          type: [integer, "null"]
          minimum: 0
          description: Seconds in all. By default 300 for a job, and 900 for a task.
        maxOutputMB: { type: [integer, "null"], minimum: 1, maximum: 2147483647, default: 10240 }
        sandbox:
          type: [object, "null"]
          additionalProperties: true
          description: >-
            Members of E2B's create request: `templateID`, `envVars`, `metadata`, `network` and
            `volumeMounts`
    JobRequest:
      description: It has exactly one of `code`, `file` and `command`.
      allOf: [{ $ref: "#/components/schemas/JobSetting" }]
      unevaluatedProperties: false
      properties:
        code: { type: [string, "null"], description: Source text }
        file: { type: [string, "null"], description: The path of an input }
        command: { type: [string, "null"], description: A Bash command }
        language:
          type: [string, "null"]
          description: By default Python for `code`, and the extension's for `file`
        args: { $ref: "#/components/schemas/OptionalTexts" }
        stdin: { type: [boolean, "null"], description: To be fed through E2B's process API }
        keepSandbox: { type: [boolean, "null"], description: For at most 10 minutes }
        returnOutputs: { type: [boolean, "null"], default: true, description: As `data` events }
      oneOf:
        - { required: [code], properties: { code: { type: string } } }
        - { required: [file], properties: { file: { type: string } } }
        - { required: [command], properties: { command: { type: string } } }
    TaskRequest:
      allOf: [{ $ref: "#/components/schemas/JobSetting" }]
      unevaluatedProperties: false
      required: [prompt]
      properties:
        prompt: { type: string, minLength: 1, description: At most 128 KiB }
        model: { type: [string, "null"], default: auto }
        budget:
          type: [number, string, "null"]
          exclusiveMinimum: 0
          description: A cap on tokens and sandbox time together
        maxSteps: { type: [integer, "null"], minimum: 1, maximum: 100, default: 20 }
        cellTimeout: { type: [integer, "null"], minimum: 1, maximum: 2147483647, default: 300 }
        continue: { type: [string, "null"], description: The id of a task to follow up }

    SharedEvent:
      description: The events that jobs and tasks have alike
      oneOf:
        - required: [type, manager]
          properties: { type: { const: install }, manager: { enum: [apt, pip, npm] } }
        - required: [type, text]
          properties:
            type: { enum: [stdout, stderr] }
            text: { type: string }
            base64: { type: string, description: "In a job, the exact bytes if they are not UTF-8" }
        - required: [type, format, base64]
          properties: { type: { const: image }, format: { type: string }, base64: { type: string } }
        - required: [type, path]
          properties: { type: { const: folder }, path: { type: string } }
        - required: [type, text]
          properties: { type: { const: notice }, text: { type: string } }
    JobEvent:
      type: object
      oneOf:
        - $ref: "#/components/schemas/SharedEvent"
        - required: [type, sandboxID]
          properties:
            type: { const: start }
            sandboxID: { type: string }
            workspace: { type: string }
            envdAccessToken: { type: string, description: With `stdin` or `keepSandbox` }
        - required: [type, pid]
          properties: { type: { const: process }, pid: { type: integer } }
        - description: Its `data` events follow. Fewer than `size` bytes mean that it was lost.
          allOf: [{ $ref: "#/components/schemas/Output" }]
          required: [type]
          properties: { type: { const: file } }
        - required: [type, base64]
          properties: { type: { const: data }, base64: { type: string } }
        - required: [type]
          properties: { type: { const: ping } }
        - required: [type, code]
          properties:
            type: { const: exit }
            code: { type: integer, description: "With `error`, 124 for the timeout and else 125" }
            error: { type: string }
    TaskEvent:
      type: object
      oneOf:
        - $ref: "#/components/schemas/SharedEvent"
        - required: [type, taskID, sandboxID]
          properties:
            type: { const: start }
            taskID: { type: string }
            sandboxID: { type: string }
            workspace: { type: string }
        - required: [type, profile]
          properties: { type: { const: profile }, profile: { $ref: "#/components/schemas/Profile" } }
        - required: [type, step]
          properties: { type: { const: step }, step: { type: integer } }
        - required: [type, model, reason]
          properties: { type: { const: model }, model: { type: string }, reason: { type: string } }
        - allOf: [{ $ref: "#/components/schemas/SentRequest" }]
          required: [type]
          properties: { type: { const: request } }
        - required: [type, text]
          properties: { type: { enum: [text, answer] }, text: { type: string } }
        - required: [type, step, code]
          properties: { type: { const: code }, step: { type: integer }, code: { type: string } }
        - required: [type, ok, output]
          properties: { type: { const: result }, ok: { type: boolean }, output: { type: string } }
        - allOf: [{ $ref: "#/components/schemas/TaskFile" }]
          required: [type]
          properties: { type: { const: file } }
        - required: [type, status, endedAt, usage]
          properties:
            type: { const: end }
            status: { $ref: "#/components/schemas/TaskStatus" }
            error: { type: string }
            endedAt: { $ref: "#/components/schemas/Time" }
            usage: { $ref: "#/components/schemas/TaskUsage" }
    Output:
      type: object
      required: [path, size, mode]
      properties:
        path: { type: string }
        size: { $ref: "#/components/schemas/Count" }
        mode: { enum: [420, 493], description: 644 or 755 in octal }
    TaskFile:
      allOf: [{ $ref: "#/components/schemas/Output" }]
      required: [number, sha256]
      properties:
        number: { type: integer, minimum: 1 }
        sha256: { type: string, pattern: "^[0-9a-f]{64}$" }
    SentRequest:
      type: object
      required: [number, step, model, bytes]
      properties:
        number: { type: integer, minimum: 1 }
        step: { type: integer }
        model: { type: string }
        bytes: { $ref: "#/components/schemas/Count" }
    Profile:
      type: object
      additionalProperties: true
      description: The inputs' tables and columns. The sandbox writes it, so its shape is no promise.
    TaskStatus:
      enum: [running, done, step_limit, cost_limit, time_limit, cancelled, failed, interrupted]
    TaskUsage:
      anyOf: [{ $ref: "#/components/schemas/Usage" }, { type: "null" }]
    TaskSummary:
      type: object
      description: After `areia vault reset`, it has only `taskID`, `status` and `error`.
      required: [taskID, status]
      dependentRequired: { prompt: [createdAt, sandboxID, settings], endedAt: [usage] }
      properties:
        taskID: { type: string }
        status: { $ref: "#/components/schemas/TaskStatus" }
        prompt: { type: string }
        createdAt: { $ref: "#/components/schemas/Time" }
        sandboxID: { type: string }
        continues: { type: string }
        settings:
          type: object
          required: [model, workspace, maxSteps, timeout]
          properties:
            model: { type: string }
            workspace: { anyOf: [{ type: string }, { const: false }] }
            budget: { $ref: "#/components/schemas/Amount" }
            isolation: { const: microvm, description: "Only if it ran in a VM, as its follow-ups will" }
            maxSteps: { type: integer }
            timeout: { type: integer }
            apt: { $ref: "#/components/schemas/Texts" }
            pip: { $ref: "#/components/schemas/Texts" }
            npm: { $ref: "#/components/schemas/Texts" }
        model: { type: string, description: The last one that was called }
        endedAt: { $ref: "#/components/schemas/Time" }
        error: { type: string }
        usage: { $ref: "#/components/schemas/TaskUsage" }
    Task:
      allOf: [{ $ref: "#/components/schemas/TaskSummary" }]
      required: [cells, code, files, requests, usage]
      properties:
        answer: { type: string }
        profile: { $ref: "#/components/schemas/Profile" }
        cells:
          type: array
          items:
            type: object
            required: [step, code]
            properties:
              step: { type: integer }
              code: { type: string }
              ok: { type: boolean }
              output: { type: string }
        code: { type: string, description: "All cells as one script, with failed ones as comments" }
        files: { type: array, items: { $ref: "#/components/schemas/TaskFile" } }
        requests: { type: array, items: { $ref: "#/components/schemas/SentRequest" } }

    SandboxState: { enum: [running, paused, ended] }
    Sandbox:
      type: object
      required:
        [sandboxID, templateID, alias, clientID, envdVersion, cpuCount, memoryMB, diskSizeMB,
         isolation, state, startedAt, endAt, metadata, volumeMounts, pausedRetentionSeconds,
         expiresAt]
      dependentRequired: { endedAt: [endCause, endMessage], pauseMode: [pauseDepth] }
      properties:
        sandboxID: { type: string }
        templateID: { type: string }
        alias: { type: string }
        clientID: { type: string }
        envdVersion: { type: string }
        cpuCount: { type: integer }
        memoryMB: { type: integer }
        diskSizeMB: { type: integer }
        isolation: { enum: [namespace, microvm] }
        state: { $ref: "#/components/schemas/SandboxState" }
        startedAt: { $ref: "#/components/schemas/Time" }
        endAt: { $ref: "#/components/schemas/Time" }
        metadata: { type: object, additionalProperties: { type: string } }
        volumeMounts:
          type: array
          items:
            type: object
            required: [name, path]
            properties: { name: { type: string }, path: { type: string } }
        pausedRetentionSeconds: { type: [integer, "null"] }
        expiresAt: { type: [string, "null"], format: date-time, description: Of a paused one }
        pauseMode: { enum: [full, filesystem] }
        pauseDepth: { enum: [frozen, disk] }
        staysFrozen: { type: string, description: Why it could not be written to the disk }
        endedAt: { $ref: "#/components/schemas/Time" }
        endCause:
          enum:
            [killed, timeout, out_of_memory, disk_full, host_restart, server_stopped, guest_exited,
             vm_crashed, vm_hung, vm_garbled, out_of_credits, expired, node_lost, node_cut_off,
             unknown]
        endMessage: { type: string }
    SandboxDetails:
      allOf: [{ $ref: "#/components/schemas/Sandbox" }]
      required: [domain, lifecycle]
      properties:
        domain: { type: string }
        allowInternetAccess: { type: boolean }
        network:
          type: object
          additionalProperties: true
          description: As in E2B's create request, without a proxy's password
        lifecycle:
          type: object
          required: [onTimeout, autoResume]
          properties: { onTimeout: { enum: [kill, pause] }, autoResume: { type: boolean } }
    Traffic:
      type: object
      required: [connections, refusals, bytesSent, bytesReceived]
      properties:
        connections: { $ref: "#/components/schemas/Count" }
        refusals: { $ref: "#/components/schemas/Count" }
        bytesSent: { $ref: "#/components/schemas/Count" }
        bytesReceived: { $ref: "#/components/schemas/Count" }
    NetworkRecord:
      allOf: [{ $ref: "#/components/schemas/Traffic" }]
      required: [hosts, hostsTruncated]
      properties:
        hosts:
          type: array
          items:
            allOf: [{ $ref: "#/components/schemas/Traffic" }]
            required: [host, port]
            properties:
              host: { type: string }
              port: { type: [integer, "null"], description: Null for a refused lookup }
        hostsTruncated: { type: boolean }
    Receipt:
      allOf: [{ $ref: "#/components/schemas/Sandbox" }]
      required: [usage, cost, files, reportedByGuest, network, secrets]
      properties:
        usage:
          type: [object, "null"]
          required: [cpuMs, memoryPeakBytes, oomKills]
          properties:
            cpuMs: { $ref: "#/components/schemas/Count" }
            memoryPeakBytes: { $ref: "#/components/schemas/Count" }
            oomKills: { $ref: "#/components/schemas/Count" }
        cost:
          type: [number, "null"]
          description: What has been settled for its time; null if nothing has
        files:
          type: [object, "null"]
          description: Null until it has ended
          required: [created, changed, deleted, truncated]
          properties:
            created: { $ref: "#/components/schemas/Texts" }
            changed: { $ref: "#/components/schemas/Texts" }
            deleted: { $ref: "#/components/schemas/Texts" }
            truncated: { type: boolean }
        reportedByGuest: { type: boolean, description: Whether files and memory came from inside }
        network: { anyOf: [{ $ref: "#/components/schemas/NetworkRecord" }, { type: "null" }] }
        secrets: { $ref: "#/components/schemas/Texts" }

    Workspace:
      type: object
      required: [volumeID, name, sizeMB, createdAt, customerKey]
      properties:
        volumeID: { type: string }
        name: { type: string }
        sizeMB: { type: integer }
        createdAt: { $ref: "#/components/schemas/Time" }
        customerKey: { type: boolean }
    Checkpoint:
      type: object
      required: [checkpointID, name, sizeMB, createdAt]
      properties:
        checkpointID: { type: string }
        name: { type: string }
        sizeMB: { type: integer }
        createdAt: { $ref: "#/components/schemas/Time" }

    BuildStatus: { enum: [waiting, building, ready, error] }
    Build:
      type: object
      required:
        [buildID, templateID, status, tags, createdAt, updatedAt, cpuCount, memoryMB, diskSizeMB,
         envdVersion]
      properties:
        buildID: { type: string, format: uuid }
        templateID: { type: string }
        name: { type: string, description: The template's }
        status: { $ref: "#/components/schemas/BuildStatus" }
        step: { type: string, description: While it is building }
        tags: { $ref: "#/components/schemas/Texts" }
        createdAt: { $ref: "#/components/schemas/Time" }
        updatedAt: { $ref: "#/components/schemas/Time" }
        finishedAt: { $ref: "#/components/schemas/Time" }
        cpuCount: { type: integer }
        memoryMB: { type: integer }
        diskSizeMB: { type: integer }
        envdVersion: { type: string }
        reason:
          type: object
          required: [message]
          properties: { message: { type: string }, step: { type: string } }

    Price: { type: [number, "null"], minimum: 0, description: For a million tokens }
    Model:
      type: object
      required:
        [name, provider, remoteID, inputPrice, cachedPrice, outputPrice, maxOutputTokens, tools,
         images, synced]
      properties:
        name: { type: string }
        provider: { type: string }
        remoteID: { type: string }
        inputPrice: { $ref: "#/components/schemas/Price" }
        cachedPrice: { $ref: "#/components/schemas/Price" }
        outputPrice: { $ref: "#/components/schemas/Price" }
        maxOutputTokens: { type: [integer, "null"] }
        tools: { type: boolean }
        images: { type: boolean }
        synced: { type: boolean, description: Whether it came from the provider's list }
    ModelRule:
      type: object
      required: [kind, models, first, isDefault, words]
      properties:
        kind: { enum: [simple, coding, reasoning, images] }
        models: { $ref: "#/components/schemas/Texts" }
        first: { type: [string, "null"], description: The model that is tried first }
        isDefault: { type: boolean }
        words: { type: string, description: "What suggests this kind, separated by commas" }

    Credits:
      type: object
      required: [team, metered, balance, reserved, available, caps, prices]
      properties:
        team: { type: string }
        metered: { type: boolean }
        balance: { $ref: "#/components/schemas/Amount" }
        reserved: { $ref: "#/components/schemas/Amount" }
        available: { $ref: "#/components/schemas/Amount" }
        caps:
          type: array
          items:
            type: object
            required: [scope, cap, per]
            properties:
              scope: { enum: [team, key, task] }
              key: { type: string }
              cap: { $ref: "#/components/schemas/Amount" }
              per: { enum: [total, day, month] }
              spent: { $ref: "#/components/schemas/Amount" }
        prices:
          type: object
          required: [cpuHour, gibHour]
          properties:
            cpuHour: { $ref: "#/components/schemas/Amount" }
            gibHour: { $ref: "#/components/schemas/Amount" }
    Usage:
      type: object
      required: [cost, inputTokens, outputTokens, sandboxMs]
      properties:
        cost: { $ref: "#/components/schemas/Amount" }
        inputTokens: { $ref: "#/components/schemas/Count" }
        outputTokens: { $ref: "#/components/schemas/Count" }
        sandboxMs: { $ref: "#/components/schemas/Count" }
    UsageSums:
      allOf: [{ $ref: "#/components/schemas/Usage" }]
      required: [modelCalls]
      properties:
        modelCalls: { $ref: "#/components/schemas/Count" }
    UsageReport:
      type: object
      required: [from, to, total, rows, truncated]
      properties:
        from: { $ref: "#/components/schemas/Day" }
        to: { $ref: "#/components/schemas/Day" }
        total: { $ref: "#/components/schemas/UsageSums" }
        rows:
          type: array
          maxItems: 10000
          items:
            allOf: [{ $ref: "#/components/schemas/UsageSums" }]
            description: It has the members that `by` names.
            properties:
              day: { $ref: "#/components/schemas/Day" }
              model: { type: [string, "null"], description: Null for sandbox time }
              key: { type: [string, "null"] }
              task: { type: [string, "null"] }
        truncated: { type: boolean }

    AuditEntry:
      type: object
      required: [number, time, team, actor, requestID, action, subject]
      properties:
        number: { type: integer, format: int64 }
        time: { $ref: "#/components/schemas/Time" }
        team: { type: string }
        actor: { type: string }
        requestID: { type: string }
        action: { type: string, examples: [key.create, secret.update, credits.add] }
        subject: { type: string }
