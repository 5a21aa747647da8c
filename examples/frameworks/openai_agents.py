"""A sandbox agent of the OpenAI Agents SDK, with Areia as its sandbox and its model's endpoint.

pip install 'openai-agents[e2b]'
"""

import asyncio
import os

from agents import OpenAIChatCompletionsModel, RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from openai import AsyncOpenAI

models = AsyncOpenAI(base_url=f"{os.environ['E2B_API_URL']}/v1", api_key=os.environ["E2B_API_KEY"])
agent = SandboxAgent(
    name="Analyst",
    model=OpenAIChatCompletionsModel("auto", models),
    default_manifest=Manifest(entries={"sales.txt": File(content=b"120\n80\n45\n")}),
    capabilities=[Shell()],
)
sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=E2BSandboxClientOptions("e2b"))
config = RunConfig(sandbox=sandbox, tracing_disabled=True)
print(asyncio.run(Runner.run(agent, "Add up sales.txt.", run_config=config)).final_output)
