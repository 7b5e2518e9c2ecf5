"""What the JSON API's calls share: their prefix, their errors and exact numbers."""

from collections.abc import Callable, Coroutine
from decimal import Decimal
from math import isfinite
from typing import Any

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute

from bt_decision.errors import did_you_mean
from bt_decision.visualize.console import bodies
from bt_decision.visualize.console.asking import Anyone
from bt_decision.visualize.console.rendering import json_response


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits of, say, an amount of money."""
    near, exact = float(text), Decimal(text)
    return exact if near and isfinite(near) and Decimal(repr(near)) != exact else near


_decode = msgspec.json.Decoder(float_hook=_number).decode


class _ExactRequest(Request):
    async def json(self) -> Any:
        try:
            return _decode(await self.body())
        except (msgspec.DecodeError, RecursionError, ArithmeticError) as error:
            raise HTTPException(422, f"The body is not valid JSON: {error}.") from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = {param.alias for param in self.dependant.query_params}

        async def handle_exactly(request: Request) -> Response:
            # A misspelt filter would otherwise give a wider answer than was asked for.
            for name in request.query_params.keys() - known:
                hint = did_you_mean(name, known)
                raise HTTPException(422, f'This call has no parameter "{name:.60}".{hint}')
            return await handle(_ExactRequest(request.scope, request.receive))

        return handle_exactly


def api_router() -> APIRouter:
    """Each call's docstring is its description in the OpenAPI document."""
    return APIRouter(
        prefix="/api",
        route_class=_Route,
        responses={"4XX": {"model": bodies.Problem}, "5XX": {"model": bodies.Problem}},
        generate_unique_id_function=lambda route: route.name,
    )


router = api_router()


@router.get("/me")
async def me(sight: Anyone) -> Response:
    """The sender's name, roles and rights."""
    return json_response(sight.user)
