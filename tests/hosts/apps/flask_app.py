"""The workload under Flask. The toolbox of one session is made as the module is imported."""

import atexit
import os

from flask import Flask, request

from tests.hosts.workload import Application

application = Application()
application.preload()
app = Flask(__name__)


@app.post("/")
def answer():
    return application.answer(request.json)


@atexit.register
def finish(importer=os.getpid()):  # noqa: B008 (it is the id at import that is wanted)
    if os.getpid() == importer:
        application.finish()
