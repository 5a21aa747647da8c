"""A smolagents CodeAgent, with Areia as its executor and its model's endpoint.

pip install 'smolagents[e2b,openai]'
"""

import os

from smolagents import CodeAgent, OpenAIModel

model = OpenAIModel(
    "auto", api_base=f"{os.environ['E2B_API_URL']}/v1", api_key=os.environ["E2B_API_KEY"]
)
with CodeAgent(tools=[], model=model, executor_type="e2b", verbosity_level=-1) as agent:
    print(agent.run("Add up the sales.", additional_args={"sales": [120, 80, 45]}))
