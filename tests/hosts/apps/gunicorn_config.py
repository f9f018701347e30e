from pathlib import Path


def post_worker_init(worker):
    Path(f"ready-{worker.pid}").touch()
