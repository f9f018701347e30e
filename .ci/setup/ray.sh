# For the network namespace in which .ci/checks/ray.sh starts Ray.
apt_install iproute2 util-linux
