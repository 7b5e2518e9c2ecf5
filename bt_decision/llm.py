"""A language model as a signal's function. It needs the extra `llm`."""

import asyncio
import inspect
import os
from collections.abc import Callable, Coroutine
from keyword import iskeyword
from string import Formatter
from typing import Any, Literal, TypeVar

from blake3 import blake3
from pydantic_core import to_json

from bt_decision.core.times import Duration, duration_micros, duration_text
from bt_decision.errors import BTError, FlowError
from bt_decision.nodes import Finding

T = TypeVar("T")
_SECRET_ENDINGS = ("_KEY", "_TOKEN", "_SECRET")


class ModelError(BTError):
    """The model gave no usable reply. In a Signal that is a fault, never a decision."""

    code = "model_error"


class LanguageModel:
    """A hosted model, named as pydantic-ai names it, or with `base_url` any OpenAI-compatible one.

    A hosted provider takes its key from its usual variable. A `base_url` is sent `api_key` alone.
    A failed request or a malformed reply is tried again up to `retries` times, within `timeout`.
    `mode` says how the reply's schema is passed: as a "tool", as the "native" response format, or
    "prompted" in words. `settings` are pydantic-ai's model settings.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: Duration = "60s",
        retries: int = 2,
        mode: Literal["tool", "native", "prompted"] | None = None,
        **settings: Any,
    ) -> None:
        if api_key is not None and base_url is None:
            raise FlowError("api_key goes with base_url. A hosted provider reads its own variable.")
        if mode not in (None, "tool", "native", "prompted") or not 0 <= retries <= 10:
            raise FlowError('mode is "tool", "native" or "prompted", and retries is 0 to 10.')
        self.name, self._base_url, self._api_key = name, base_url, api_key
        self._timeout, self._retries = duration_text(timeout), retries
        self._mode = mode or ("native" if base_url else "tool")
        self._settings: Any = {"max_retries": retries, **settings}

    def __repr__(self) -> str:
        return f"<LanguageModel {self.name}>"

    def agent(
        self, name: str, output: type[T], prompt: str, instructions: str | None = None
    ) -> Callable[..., Coroutine[Any, Any, Finding[T]]]:
        """A function for a Signal or a Step. Each {placeholder} in the prompt is a parameter.

        If `output` has the fields `confidence` or `reasoning`, they are the finding's too.
        """
        keys = _placeholders(prompt)
        # A client belongs to the event loop on which it was first used. Its connections keep that
        # loop alive, so a weak reference would never let either go.
        agents: dict[asyncio.AbstractEventLoop, Any] = {}

        async def ask(**facts: Any) -> Finding[T]:
            text = prompt.format(**{key: _as_text(value) for key, value in facts.items()})
            loop = asyncio.get_running_loop()
            try:
                if loop not in agents:
                    for closed in [other for other in list(agents) if other.is_closed()]:
                        agents.pop(closed, None)
                    agents[loop] = await asyncio.to_thread(self._new_agent, output, instructions)
                async with asyncio.timeout(duration_micros(self._timeout) / 1e6):
                    result = await agents[loop].run(text)
                return self._finding(result, f"{instructions}\n\n{text}" if instructions else text)
            except Exception as error:
                problem = self._problem(error)
            raise ModelError(problem)  # Out here, so that the log gets no chained request either.

        definition = repr((self.name, prompt, instructions, sorted(self._settings.items())))
        parameters = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in keys]
        ask.__name__ = ask.__qualname__ = name
        ask.__annotations__ = {"return": Finding[output]}  # type: ignore[valid-type]
        vars(ask).update(
            __signature__=inspect.Signature(parameters),
            code_digest=blake3(definition.encode()).hexdigest(8),
        )
        return ask

    def _new_agent(self, output: Any, instructions: str | None) -> Any:
        import pydantic_ai as ai

        model: Any = self.name
        if self._base_url is not None:
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            # Never None, or the key for OpenAI itself would be sent to this other server.
            provider = OpenAIProvider(base_url=self._base_url, api_key=self._api_key or "none")
            model = OpenAIChatModel(self.name, provider=provider)
        modes: Any = {
            "tool": ai.ToolOutput,
            "native": ai.NativeOutput,
            "prompted": ai.PromptedOutput,
        }
        return ai.Agent(
            model,
            output_type=output if output is str else modes[self._mode](output),
            instructions=instructions,
            retries=self._retries,
            model_settings=self._settings,
        )

    def _finding(self, result: Any, prompt: str) -> Finding[Any]:
        value, reply = result.output, result.response
        raw = reply.text or "".join(call.args_as_json_str() for call in reply.tool_calls)
        stated = getattr(value, "reasoning", None) or []
        reasoning = [reply.thinking] if reply.thinking else []
        reasoning += [stated] if isinstance(stated, str) else map(str, stated)
        whole = f"{raw} {reasoning} {reply.model_name}"
        if self._without_secrets(whole) != whole:
            raise ValueError("the reply holds a key, so it cannot go into the record")
        return Finding(
            value,
            confidence=getattr(value, "confidence", None),
            model=reply.model_name or self.name,
            prompt=prompt,
            response=raw,
            reasoning=reasoning,
            tokens={"input": result.usage.input_tokens, "output": result.usage.output_tokens},
        )

    def _problem(self, error: Exception) -> str:
        if isinstance(error, ImportError):
            return f'{self.name} needs the extra "llm", and its provider\'s package: {error}'
        if isinstance(error, TimeoutError):
            return f"{self.name} did not reply within {self._timeout}"
        if status := getattr(error, "status_code", None):
            # Not the body: providers quote parts of the key in it.
            return f"{self.name} answered with HTTP {status} ({type(error).__name__})"
        return self._without_secrets(f"{self.name} gave no usable reply: {error}")

    def _without_secrets(self, text: str) -> str:
        variables = (v for name, v in os.environ.items() if name.endswith(_SECRET_ENDINGS))
        for secret in (self._api_key, self._base_url, *variables):
            if secret and len(secret) >= 8:
                text = text.replace(secret, "***")
        return text


def _placeholders(prompt: str) -> list[str]:
    try:
        keys = [key for _, key, _, _ in Formatter().parse(prompt) if key is not None]
        prompt.format_map(dict.fromkeys(keys, ""))  # Values arrive as text, so {x:.2f} cannot work.
    except (ValueError, LookupError, AttributeError, TypeError):
        keys = [""]
    if not all(key.isidentifier() and not iskeyword(key) for key in keys):
        raise FlowError("A prompt's placeholders are plain names, as {text}. Write a brace as {{.")
    return list(dict.fromkeys(keys))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()
