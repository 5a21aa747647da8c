"""A LangChain deep agent, with Areia as its backend and its model's endpoint.

pip install langchain-e2b langchain-openai
"""

import os

from deepagents import create_deep_agent
from e2b import Sandbox
from langchain_e2b import E2BSandbox
from langchain_openai import ChatOpenAI

model = ChatOpenAI(
    model="auto", base_url=f"{os.environ['E2B_API_URL']}/v1", api_key=os.environ["E2B_API_KEY"]
)
with Sandbox.create() as sandbox:
    backend = E2BSandbox(sandbox=sandbox)
    backend.upload_files([("/home/user/sales.txt", b"120\n80\n45\n")])
    agent = create_deep_agent(model=model, backend=backend)
    print(agent.invoke({"messages": "Add up sales.txt."})["messages"][-1].content)
