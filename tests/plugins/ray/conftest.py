import os

# Those tests start Ray, which only `in_namespace.sh` may do. `.ci/checks/ray.sh` runs them.
collect_ignore = [] if os.environ.get("TOOLCRIB_TEST_NAMESPACE") else ["cluster"]
