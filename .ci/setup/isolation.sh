# bubblewrap, Podman, a Docker client, and two images made from this machine's own files.
apt_install bubblewrap podman runc busybox-static containernetworking-plugins iptables python3
command -v docker >/dev/null || apt_install docker.io

# Podman's default limits and runtime do not work inside another container.
if [ ! -e /etc/containers/containers.conf ]; then
    mkdir -p /etc/containers
    cat >/etc/containers/containers.conf <<'CONF'
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
CONF
fi

bash tests/plugins/isolation/build_images.sh
