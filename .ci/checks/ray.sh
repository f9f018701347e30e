# The tests that need a Ray cluster; and the types again, against Ray's, which `make lint` lacks.
tests/plugins/ray/in_namespace.sh -m pytest -q tests/plugins/ray/cluster
mypy --python-executable .peers/ray/bin/python plugins/ray/toolcrib_ray
