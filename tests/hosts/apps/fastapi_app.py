"""The workload under FastAPI, with a toolbox for each request."""

import resource

import anyio
from fastapi import FastAPI, Request

from tests.hosts.workload import Application

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))  # The usual limit of a service.
application = Application()
app = FastAPI()


@app.post("/")
async def answer(request: Request):
    body = await request.json()
    # FastAPI lets a plain handler run on after its client has gone. This cancels it in the way
    # that a streaming response is cancelled: at every await, those of its clean-up included.
    async with anyio.create_task_group() as group:

        async def cancel_on_hang_up():
            while (await request.receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        group.start_soon(cancel_on_hang_up)
        reply = await application.answer_async(body)
        group.cancel_scope.cancel()
        return reply
