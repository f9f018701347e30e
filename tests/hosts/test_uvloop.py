import pytest

from tests.core.helpers import run_python


def test_under_uvloop_a_command_runs_as_usual_and_inherits_no_socket():
    program = """
        import os, socket, uvloop
        from toolcrib.support import run_process

        async def main():
            listening = socket.create_server(("127.0.0.1", 0))
            listening.set_inheritable(True)
            look = f"test -e /dev/fd/{listening.fileno()} && echo inherited"
            command = ["sh", "-c", f"cat; {look}; echo no >&2; exit 3"]
            done = await run_process(command, env=os.environ, timeout=None, stdin=b"in")
            slow = await run_process(["sleep", "600"], env=os.environ, timeout=0.1)
            print(done.stdout, done.stderr.strip(), done.return_code, slow.timed_out)

        uvloop.run(main())
    """
    assert run_python(program) == "in no 3 True"


@pytest.mark.slow
def test_under_uvloop_a_command_closes_no_file_of_another_thread():
    program = """
        import os, threading, uvloop
        from toolcrib.support import run_process

        lost, is_over = [], threading.Event()

        def use_files():
            while not is_over.is_set():
                try:
                    with open(os.devnull, "w") as file:
                        file.write("x")
                except OSError as error:
                    lost.append(error)

        async def run(count):
            for _ in range(count):
                await run_process(["cat"], env=os.environ, timeout=None, stdin=b"in")
            return len(os.listdir("/dev/fd"))

        async def main():
            before = await run(1)
            threads = [threading.Thread(target=use_files) for _ in range(4)]
            for thread in threads:
                thread.start()
            try:
                await run(200)
            finally:
                is_over.set()
            for thread in threads:
                thread.join()
            print(lost[:1], await run(1) - before)

        uvloop.run(main())
    """
    assert run_python(program) == "[] 0"
