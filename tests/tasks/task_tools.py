from harness.providers import Reply

SAVE_AND_HANG = """
import pathlib, time
pathlib.Path("/out/part.txt").write_text("half")
print("saved")
time.sleep(600)
"""


def runs(*cells, **options):
    return Reply(calls=[("run_python", {"code": code}) for code in cells], **options)


def last_message(model, number=-1):
    return model.requests[number]["messages"][-1]


def wait_for_output(task, text="saved"):
    for event in task.events():
        if event["type"] == "stdout" and text in event["text"]:
            return
    raise AssertionError(task.refresh().details)
