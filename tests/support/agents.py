"""`build_agent` in this process, with a scripted model and a scripted person."""

from jupyter_pikuri import AgentConfig, InMemoryListener, Settings, build_agent
from jupyter_pikuri.agent.approval import Answer, Approvals
from jupyter_pikuri.agent.events import ToolRequested, innermost
from jupyter_pikuri.agent.history import message_text
from jupyter_pikuri.testing import ScriptedModel


class Rig:
    """`answers` are given in order, and the last again and again. A function is called for one."""

    def __init__(self, folder, answers=("y",), type="notebook", parts=None, cost=None, **settings):
        self.script, self.questions, self.answers = [], [], list(answers)
        self.heard, parts = InMemoryListener(), dict(parts or {})
        self.model = ScriptedModel(self._reply, cost)
        config = AgentConfig(folder=folder, type=type, settings=Settings(**settings))
        more = parts.pop("configure", lambda c: None)
        self.agent = build_agent(
            llm=self.model,
            config=config,
            approvals=Approvals(config.settings.approve, self._ask),
            configure=lambda c: (c.add_listener(self.heard), more(c)),
            **parts,
        )

    def _reply(self, request):
        reply = self.script.pop(0) if self.script else "Done"
        return reply(request) if callable(reply) else reply

    def _ask(self, question):
        self.questions.append(question)
        answer = self.answers.pop(0) if self.answers[1:] else self.answers[0]
        answer = answer() if callable(answer) else answer
        return Answer(answer) if isinstance(answer, str) else answer

    def run(self, *replies, prompt="Go"):
        self.script[:] = replies
        return self.agent.run_loop(prompt)

    def step(self, reply):
        return self.run(reply).steps[0]

    def result(self, reply):
        return self.step(reply).result

    @property
    def proposals(self):
        events = map(innermost, self.heard.events)
        return [event.proposal for event in events if isinstance(event, ToolRequested)]

    @property
    def sent(self):
        """All that any model was sent."""
        return "\n".join(map(text_of, self.model.requests))


def text_of(request):
    return "\n".join(map(message_text, request.messages))


def tools_of(request):
    return [tool["function"]["name"] for tool in request.tools]
