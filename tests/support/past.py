"""Plays the runner's part, so that memory can be tested without one."""

import json
from contextlib import ExitStack

from loopmode.core import events, records
from loopmode.core.settings import Settings
from loopmode.memory import checkpoint_file
from loopmode.memory.checkpoints import Answer, Checkpointer
from loopmode.memory.history import History
from loopmode.memory.transcript import Transcripts
from loopmode.prompt.recap import recap
from loopmode.secrets.masker import Masker
from loopmode.steering.queue_file import stored_queue
from loopmode.store.layout import Layout
from loopmode.store.log import Log
from loopmode.store.templates import Templates

SECRET = "hunter2-correct-horse-battery"


class Past:
    def __init__(self, folder):
        self.layout = Layout(folder)
        self.layout.create()
        self.mask = Masker({"MY_API_KEY": SECRET})
        self.templates = Templates(self.layout.site)
        self._stack = ExitStack()
        self.journal = self._stack.enter_context(Log(self.layout, mask=str))
        self.journal.append(records.Goal(goal="Speed up the parser", run="test"))
        defaults = Settings()
        self.transcripts = Transcripts(self.layout, lambda: defaults, self.mask)
        self.prompts = []

    def close(self):
        self.transcripts.close()
        self._stack.close()

    def restart(self, **settings):
        self.transcripts.close()
        chosen = Settings(**settings)
        self.transcripts = Transcripts(self.layout, lambda: chosen, self.mask)

    def play(self, *played):
        for event in played:
            self.transcripts.event(event)

    def iterate(self, output="3 passed", say="Worked on it.", tell=None, **fields):
        """Its records are the operator's message if there is one, a tool call, its output and the reply."""
        number = self.journal.state.iteration + 1
        self.transcripts.begin(number)
        if tell:
            lane, text = tell
            with stored_queue(self.layout).edit() as queue:
                row = queue.add(lane, text)
                queue.mark_sent([row], number)
                queue.settle(delivered=True, heard=False)
            self.transcripts.add("operator" if lane == "steer" else "follow_up", text, row.id)
        self.play(events.ToolCall("1", "bash", {"command": "make"}), events.ToolResult("1", output))
        self.play(events.Text(say), events.MessageEnd())
        self.transcripts.flush()
        fields = {"outcome": "progress", "summary": say[:200]} | fields
        self.journal.append(records.Iteration(iteration=number, reason="continue", agent="test", **fields))

    def asking(self, writer):
        """A writer takes the prompt, and returns text, an object to send as JSON, or a `Failure`."""

        def ask(prompt, _iteration):
            self.prompts.append(prompt)
            answer = writer(prompt)
            if isinstance(answer, records.Failure):
                return Answer("", answer)
            return Answer(answer if isinstance(answer, str) else json.dumps(answer))

        return writer and ask

    def checkpointer(self):
        return Checkpointer(self.layout, self.templates, log=self.journal.append, mask=self.mask)

    def checkpoint(self, writer, focus=""):
        self.checkpointer().write(self.journal.state, self.asking(writer), focus)
        return checkpoint_file.read(self.layout)

    def recap(self, budget=5000):
        return recap(self.layout, self.templates, self.journal.state, budget=budget)

    def search(self, text):
        return History(self.layout).search(text, 1000)

    def read(self, record_id):
        return History(self.layout).read(record_id, brief=False).text

    def on_disk(self):
        return "".join(page.read_text() for page in sorted((self.layout.run / "transcripts").iterdir()))


def fact(text, *sources, **more):
    return {"text": text, "sources": list(sources), **more}


def offered(prompt):
    """The records in a writer's prompt."""
    return [json.loads(line) for line in prompt.split("\n") if line.startswith('{"id"')]
