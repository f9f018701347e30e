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
