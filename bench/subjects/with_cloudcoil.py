"""cloudcoil's informer, with Pydantic models.

This is its threaded informer: the asyncio one starts a task for each call of a handler.
"""

import os
from collections.abc import Sized
from typing import Any, Literal

from cloudcoil.apimachinery import Condition
from cloudcoil.caching import Cache as CacheOptions
from cloudcoil.client import Config
from cloudcoil.models.kubernetes.core.v1 import Pod
from cloudcoil.pydantic import BaseModel
from cloudcoil.resources import Resource
from pydantic import Field

from .protocol import FIELD, Cache, serve


class Route(BaseModel):
    host: str
    path: str
    port: int


class WidgetSpec(BaseModel):
    image: str
    size: int
    termination_grace_period_seconds: int = Field(alias=FIELD)
    changed_at: int = Field(alias="changedAt")
    settings: dict[str, str]
    routes: list[Route]


class WidgetStatus(BaseModel):
    observed_generation: int = Field(alias="observedGeneration")
    conditions: list[Condition]


class Widget(Resource):
    api_version: Literal["bench.example.com/v1"] = Field("bench.example.com/v1", alias="apiVersion")
    kind: Literal["Widget"] = "Widget"
    spec: WidgetSpec
    status: WidgetStatus


class Cloudcoil(Cache):
    def __init__(self) -> None:
        # By default it evicts objects beyond the first 10,000.
        options = CacheOptions(max_items_per_resource=0, wait_for_sync=False)
        self._config = Config(kubeconfig=os.environ["KUBECONFIG"], cache=options)
        self._config.initialize()

    def _start(self, kind: str, namespace: str) -> None:
        self._informer = self._config.cache.get_informer(
            {"Pod": Pod, "Widget": Widget}[kind], sync=True, namespace=namespace or None
        )
        self._informer.on_add(self._added)
        self._informer.on_update(lambda _, new: self._changed(new))
        self._config.activate()

    def _objects(self) -> Sized:
        return self._informer.list()

    def _field(self, obj: Any) -> int:
        return obj.spec.termination_grace_period_seconds


if __name__ == "__main__":
    serve(Cloudcoil())
